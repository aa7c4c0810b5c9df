"""Reads, writes and lists single files in the sandbox, for the SDK."""
