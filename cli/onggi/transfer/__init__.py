"""Moves files between this machine and a workspace, over SSH.

`push` sends a tree for a teleport, `pull` merges the workspace's work into it, and `sync` copies
chosen paths either way. They do not import each other. What they share lies beside them: the
`baseline`, the `journal` of pulls, the `guards`, the locks and the rsync runner.
"""
