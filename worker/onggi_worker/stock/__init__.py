"""Serves the stock Kimchi client, which uploads a conversation and names no command to run."""
