"""The laptop's end of a teleport: what a working tree holds, and sending it."""
