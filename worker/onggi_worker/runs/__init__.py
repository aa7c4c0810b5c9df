"""Headless runs: an agent or a command, turn after turn, in a process of its own."""
