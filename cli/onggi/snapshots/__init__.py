"""Snapshots, and the forks that are made from them."""
