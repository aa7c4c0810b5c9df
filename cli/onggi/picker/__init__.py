"""The list of workspaces that `onggi remote-sessions` shows on a terminal."""
