"""The baseline: what a directory here and one in a workspace last exchanged."""
