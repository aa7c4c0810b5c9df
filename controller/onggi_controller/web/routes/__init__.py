"""The routes that take an API key."""
