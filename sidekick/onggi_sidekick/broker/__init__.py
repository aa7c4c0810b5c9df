"""Intercepts TLS to the hosts that have a secret. Loaded when the first of them is dialled."""
