"""An empty value is most often a variable that was never set, and must not mean "the default"."""

from onggi.errors import UsageError


def refuse_empty(**options: object) -> None:
    """Each is named as its flag is, and may be absent, one value or several."""
    for name, given in options.items():
        values = given if isinstance(given, list | tuple) else [given]
        if any(isinstance(value, str) and not value.strip() for value in values):
            flag = f"--{name.replace('_', '-')}"
            raise UsageError(f"{flag} is empty; give it a value, or leave it out")
