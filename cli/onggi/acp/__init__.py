"""`onggi acp`: an agent on stdio for an editor, which really runs in a sandbox."""
