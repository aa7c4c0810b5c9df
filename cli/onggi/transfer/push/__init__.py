"""This machine's end of a teleport: `survey.py` finds what to send, and `sender.py` sends it."""
