"""The viewer: shows a remote session on the user's terminal, and sends it the keys."""
