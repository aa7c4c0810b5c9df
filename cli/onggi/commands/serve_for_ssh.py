"""`onggi serve --for-ssh ACTION`: the box's end of the handshake in `onggi.connection.box`.

It always acts on this machine's embedded controller, whichever server the CLI here is logged in to.
"""

import json
import sys
from importlib.metadata import version
from typing import Any

from onggi.connection import embedded, linger
from onggi.connection.box.handshake import MARK
from onggi.connection.box.socket_paths import plain_directory
from onggi.errors import OnggiError, UnreachableError, UsageError
from onggi_common.protocol import PROTOCOL


def answer(action: str) -> None:
    try:
        content = _do(action)
    except OnggiError as error:
        content = {"error": str(error), "passing": isinstance(error, UnreachableError)}
    print(f"\n{MARK}{json.dumps({'protocol': PROTOCOL, 'version': version('onggi'), **content})}")


def _do(action: str) -> dict[str, Any]:
    if sys.platform != "linux":
        raise UsageError("sandboxes need Linux; log in to a Linux machine")
    if action == "work":
        from onggi.workspaces.hibernation import work_on_this_machine

        return {"work": work_on_this_machine()}
    if action == "down":
        return {"stopped": embedded.go_down()}
    if action not in ("start", "rejoin", "check"):
        raise UsageError(f"--for-ssh has no action {action!r}")
    if action == "check":
        return {"checks": embedded.checks()}
    embedded.ensure_running(stay_down=action == "rejoin")
    logout = linger.arrange().as_check()
    socket = embedded.socket_path()
    address = plain_directory(socket.parent) / socket.name
    return {"socket": str(address), "key": embedded.local_key(), "logout": logout}
