"""The server's secret, and the keys, tokens and certificates that derive from it."""
