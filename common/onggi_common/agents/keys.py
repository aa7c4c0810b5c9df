"""Finds a model's key, and keeps keys out of the settings that go to a sandbox."""

import re

from onggi_common.agents.interface import AgentError, ModelAccess, Place


def key_variable(provider: str) -> str:
    """The variable for a provider whose settings name none."""
    return re.sub(r"[^A-Z0-9]|^(?=\d)", "_", provider.upper()) + "_API_KEY"


def plain_url(url: object) -> str:
    """Returns the URL without its login and query, which may hold a key."""
    return re.sub(r"(?<=://)[^/]*@", "", re.split(r"[?#]", str(url))[0], count=1)


def access_by_variable(place: Place, url: str, variable: str) -> ModelAccess:
    if key := place.env.get(variable):
        return ModelAccess(url, variable, key, f"${variable}")
    return ModelAccess(url, variable, advice=f"Set {variable} to an API key, and teleport again.")


def checked_url(value: object, origin: str) -> str:
    """Returns a model's base URL. Raises if it has a part that could hold a secret."""
    if not isinstance(value, str) or not re.fullmatch(r"https?://[^\s@?#{}]+", value):
        raise AgentError(
            f"The model's address in {origin} must be a plain http or https URL, with no "
            "password, query or variable. Correct it, and try again."
        )
    return value
