"""What applies to every request and reply."""
