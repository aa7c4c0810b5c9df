"""Pi: its adapter, its session files, its model providers and the reader of its headless output."""
