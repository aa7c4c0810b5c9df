"""The client of the server's HTTP API, and its models. Nothing here edits a local file."""
