"""Sockets: resolving, connecting, relaying and refusing."""
