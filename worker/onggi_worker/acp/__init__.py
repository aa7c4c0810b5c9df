"""ACP sessions: an agent on pipes, whose turn outlives the client that asked for it."""
