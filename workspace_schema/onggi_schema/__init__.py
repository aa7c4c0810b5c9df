"""The workspace template and the shapes of the API. This package does no network or process I/O."""
