"""Makes runtimes match the store: `converging` says how, `scheduling` says when."""
