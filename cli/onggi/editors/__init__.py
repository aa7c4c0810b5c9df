"""Plain ssh, editors and forwarded ports."""
