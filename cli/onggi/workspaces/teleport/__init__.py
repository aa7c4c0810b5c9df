"""Teleport: check the tree, collect consent, then fill a workspace."""
