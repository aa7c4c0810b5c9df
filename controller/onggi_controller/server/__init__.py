"""The server process: its start-up, its listening sockets and its log."""
