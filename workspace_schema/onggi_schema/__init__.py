"""The workspace template and the shapes of the API. No network or process I/O."""
