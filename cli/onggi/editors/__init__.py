"""Lets other programs reach a workspace: hosts for plain ssh and editors, and forwarded ports."""
