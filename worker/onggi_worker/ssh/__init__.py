"""The SSH server, in a process of its own so that encryption never delays a keystroke."""
