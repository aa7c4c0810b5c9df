"""OpenCode: its adapter, its settings, its database and the reader of its headless output."""
