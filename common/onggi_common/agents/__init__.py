"""One adapter for each coding agent. The laptop and the sandbox run the same code."""
