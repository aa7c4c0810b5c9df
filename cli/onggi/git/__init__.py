"""Asks git about the user's repositories."""
