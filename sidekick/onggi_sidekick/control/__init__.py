"""The calls that the controller makes to the sidekick."""
