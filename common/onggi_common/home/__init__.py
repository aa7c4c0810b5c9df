"""Where the CLI and a controller on the same machine keep their files, and how to write safely."""
