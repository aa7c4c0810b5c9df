"""Snapshots: where they are stored, what they say of their workspace, and who makes them."""
