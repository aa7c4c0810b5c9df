"""The routes that take an API key, and what all routes share."""
