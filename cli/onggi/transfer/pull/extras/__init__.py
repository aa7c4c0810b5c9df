"""Pulls what git holds besides branches and files: stashes, worktrees, new repositories, LFS."""
