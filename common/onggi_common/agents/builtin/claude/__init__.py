"""Claude Code: its adapter, its settings and the reader of its headless output."""
