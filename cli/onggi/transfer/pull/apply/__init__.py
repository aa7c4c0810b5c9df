"""Writes a merged result into the user's tree, under a journal entry that can be undone."""
