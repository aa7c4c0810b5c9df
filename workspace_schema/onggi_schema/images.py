"""The grammar of an image's name: `[registry/]repository[:tag][@digest]`."""

import re

_LABEL = "[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_PORT = ":[0-9]{1,5}"
_REGISTRY = rf"{_LABEL}(?:(?:\.{_LABEL})+(?:{_PORT})?|{_PORT})|localhost"
_PART = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_TAG = ":[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}"
PATTERN = f"(?:(?:{_REGISTRY})/)?{_PART}(?:/{_PART})*(?:{_TAG})?(?:@sha256:[0-9a-f]{{64}})?"


def registry_of(image: str) -> str | None:
    """Gives None for a short name such as `python:3.12`, which means the default registry."""
    # As for Docker, the first part is a registry only if it has a dot or a port, or is localhost.
    first, slash, _ = image.partition("/")
    return first if slash and re.search("[.:]|^localhost$", first) else None


def repository_of(image: str) -> str:
    """Gives the name without its tag and digest."""
    return re.sub(f"{_TAG}$", "", image.partition("@")[0])
