"""An agent's conversation on its way into a workspace, and home again."""
