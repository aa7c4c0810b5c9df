"""What the user sees and is asked."""
