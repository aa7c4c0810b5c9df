"""A Linux box's embedded controller as the server, reached through the user's own ssh."""
