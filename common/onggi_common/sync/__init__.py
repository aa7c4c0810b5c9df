"""What either end of a `sync` does to its own disk: list it, and move files into place."""
