"""Makes the runtime match the store. `converge` takes each step, and `scheduler` decides when."""
