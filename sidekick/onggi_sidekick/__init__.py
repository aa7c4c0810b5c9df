"""The sidekick: the only way out of a workspace."""
