"""Runs: an agent or a command that works on a prompt in a sandbox, with no terminal."""
