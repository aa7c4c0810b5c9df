"""The browser console: its page, and signing in to it."""
