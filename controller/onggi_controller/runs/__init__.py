"""Runs live in their sandboxes. The controller starts them, and keeps a copy of what they tell."""
