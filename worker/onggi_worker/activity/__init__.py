"""Tells whether the sandbox is idle. Nothing here runs until the controller asks."""
