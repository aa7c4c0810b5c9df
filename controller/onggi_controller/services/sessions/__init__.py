"""Terminal and ACP sessions. The store records which exist, and the worker reports their state."""
