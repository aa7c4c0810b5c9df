"""KajiCode: its adapter, its model providers and the reader of its headless output."""
