"""Headless runs: a process of its own runs an agent or a command, turn after turn."""
