"""Agent Client Protocol sessions: an agent on pipes, whose turn continues if its client leaves."""
