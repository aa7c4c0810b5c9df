"""Thin commands over the SDK. Each imports what is heavy only when it runs."""
