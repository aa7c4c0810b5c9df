"""Processes, and the environment that they start with."""
