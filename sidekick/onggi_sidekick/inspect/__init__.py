"""Reads the start of a connection, to learn which host and request it is for."""
