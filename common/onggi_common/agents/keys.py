"""Finding a key, and keeping it out of the settings that travel."""

import re

from onggi_common.agents.interface import ModelAccess, Place


def key_variable(provider: str) -> str:
    """The variable for a provider whose settings name none."""
    return re.sub(r"[^A-Z0-9]|^(?=\d)", "_", provider.upper()) + "_API_KEY"


def plain_url(url: object) -> str:
    """Without the login and the query, where a key may be."""
    return re.sub(r"(?<=://)[^/]*@", "", re.split(r"[?#]", str(url))[0], count=1)


def access_by_variable(place: Place, url: str, variable: str) -> ModelAccess:
    if key := place.env.get(variable):
        return ModelAccess(url, variable, key, f"${variable}")
    return ModelAccess(url, variable, advice=f"Set {variable} to an API key, and teleport again.")
