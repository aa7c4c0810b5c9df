"""Answers the overlay's question about a connection, as its user would."""

ALLOW, ADD, REFUSE = "F7", "F8", "F9"


def answer(tmux, entry, key=ALLOW):
    """The bar names its keys only once they count."""
    tmux.wait_until(lambda: f"Allow {entry}?" in (bar := tmux.lines()[0]) and key in bar)
    tmux.press(key)
