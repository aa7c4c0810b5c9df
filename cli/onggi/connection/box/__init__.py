"""Reaches the embedded controller of a Linux box (`ssh://…`) through the user's own ssh."""
