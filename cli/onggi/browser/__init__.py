"""The session browser that `onggi remote-sessions` shows on a terminal."""
