"""Merges a workspace's work into a tree on this machine.

Start at `operation.py`. It gets the changes through `helper.py`, checks git's objects in a
`quarantine.py`, works out an `Outcome` with `merge/` and `extras/`, and has `apply/` write it.
`undo.py` reverses a pull, and `first_baseline.py` serves a directory that has no baseline yet.
"""
