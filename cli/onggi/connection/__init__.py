"""The ways to reach a server and its sandboxes: HTTP, WebSockets and SSH."""
