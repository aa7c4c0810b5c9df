"""Installs a workspace's tools with mise, which is not involved when they later run."""
