"""The secret broker: it intercepts TLS to hosts that have a secret, and puts the secret in.

h11 and cryptography take a lot of memory, so this package is imported only when a connection first
needs it.
"""
