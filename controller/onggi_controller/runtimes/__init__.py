"""Where workspaces run. `interface` says what a runtime must do, and `registry` lists them."""
