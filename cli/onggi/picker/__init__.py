"""The picker: the live list of workspaces that `onggi remote-sessions` shows on a terminal."""
