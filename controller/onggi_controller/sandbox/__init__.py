"""What the controller says to a sandbox, and how it checks the replies."""
