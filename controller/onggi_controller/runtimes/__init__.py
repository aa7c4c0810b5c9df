"""Where workspaces run. `interface` says what each runtime must do."""
