"""Moves files between this machine and a workspace, over SSH."""
