"""Fetches and checks what changed in the sandbox, merges it here, and journals every write."""
