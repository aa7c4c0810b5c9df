"""The built-in agents, with one module or folder for each. `registry.BUILT_IN` lists them."""
