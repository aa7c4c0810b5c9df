"""Makes text from a sandbox safe to store."""

_MAX_LENGTH = 4000


def as_text(words: str) -> str:
    """Shortens the text, and removes what a database or a JSON reply cannot hold."""
    return words[:_MAX_LENGTH].replace("\0", "").encode(errors="replace").decode()
