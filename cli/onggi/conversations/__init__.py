"""Sends an agent's conversation into a workspace, and brings it back with a pull."""
