"""Checks a model's base URL before it is sent to a sandbox, since a URL can hold a secret."""

import re

from onggi_common.agents.bundles import AgentError


def checked_url(value: object, origin: str) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"https?://[^\s@?#{}]+", value):
        raise AgentError(
            f"The model's address in {origin} must be a plain http or https URL, with no "
            "password, query or variable. Correct it, and try again."
        )
    return value
