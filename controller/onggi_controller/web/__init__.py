"""The HTTP and WebSocket interface. A route checks the caller, and calls one service."""
