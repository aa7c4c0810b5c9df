"""Hibernates idle workspaces and, if the operator asks, retires long-hibernated ones."""
