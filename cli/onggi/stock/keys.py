"""Finds the user's own Kimchi keys, and registers them with the server."""

import os
from pathlib import Path
from typing import Any

from onggi.connection.transport import Transport
from onggi.errors import UsageError
from onggi_common.agents.files import read_settings
from onggi_common.agents.interface import AgentError

_ROUTE = "/v1/kimchi-keys"


def own_keys() -> dict[str, str]:
    """Gives each key with its source. Kimchi's releases differ in which source they prefer.

    A project's .kimchi/config.json is never read, since its author would then have a key to the
    user's account.
    """
    path = Path.home() / ".config/kimchi/config.json"
    try:
        saved = read_settings(path).get("apiKey")
    except AgentError as error:
        raise UsageError(str(error)) from None
    found = ((os.environ.get("KIMCHI_API_KEY"), "$KIMCHI_API_KEY"), (saved, str(path)))
    return {key.strip(): source for key, source in found if isinstance(key, str) and key.strip()}


def register(transport: Transport, key: str, *, restore: bool) -> dict[str, Any]:
    return dict(transport.request("POST", _ROUTE, json={"key": key, "restore": restore}))


def registered(transport: Transport) -> list[dict[str, str]]:
    return list(transport.request("GET", _ROUTE)["items"])


def revoke(transport: Transport, key_id: str) -> None:
    if not (key_id.isascii() and key_id.isalnum()):
        raise UsageError("that is not a key's id; `onggi kimchi-key list` shows them")
    transport.request("DELETE", f"{_ROUTE}/{key_id}")
