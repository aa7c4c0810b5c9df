"""The stock client's ssh ProxyCommand, which it runs as `$KIMCHI_PROXY_HELPER ssh-proxy HOST|ID`.

Kimchi's own helper connects only to port 443. This one reaches the tunnel at the endpoint's own
address.
"""

import os
import shlex
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from onggi.connection import tunnel
from onggi.connection.access import Access
from onggi.connection.transport import Transport
from onggi.errors import OnggiError, UsageError
from onggi.state.servers import Server, server_url
from onggi.text import printable
from onggi.ui import reporter
from onggi.ui.stderr_reporter import StderrReporter
from onggi_common.home.files import replace_privately
from onggi_common.home.paths import state_directory

_PREFIX = "/ai-optimizer/v1beta"


def install() -> Path:
    """Writes a wrapper script, because the variable can name only a program, with no arguments."""
    path = state_directory() / "kimchi-proxy-helper"
    # ssh runs it in the project, which may be a stranger's, so -P imports nothing from there.
    script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m onggi.stock.helper "$@"\n'
    if not (os.access(path, os.X_OK) and path.read_text() == script):
        replace_privately(path, script)
        path.chmod(0o700)
    return path


def _records(request: Callable[..., Any]) -> Iterator[dict[str, str]]:
    organization = request("POST", f"{_PREFIX}/workspace-tokens:verifyKey")["organizationId"]
    path, cursor = f"{_PREFIX}/organizations/{organization}/workspaces", ""
    while True:
        page = request("GET", path, params={"page.limit": 200, "page.cursor": cursor})
        yield from page["items"]
        if not (cursor := page["nextPageCursor"]):
            return


def _host(uri: str) -> str | None:
    return urlsplit(uri if "://" in uri else f"//{uri}").hostname


def _workspace_id(request: Callable[..., Any], target: str) -> str:
    found = [
        record["id"]
        for record in _records(request)
        if target.lower() in (record["id"], _host(record["uri"]))
    ]
    if not found:
        raise OnggiError(f"you have no workspace at {target}; it may have been deleted")
    if len(found) > 1:
        # Kimchi's own helper takes the first, and so uploads into the wrong workspace.
        raise OnggiError(
            f"{len(found)} workspaces share the host {target}, and ssh names nothing else; "
            "the server's operator must set ONGGI_DOMAIN"
        )
    return found[0]


def _access(arguments: list[str]) -> Access:
    endpoint, key = map(os.environ.get, ("KIMCHI_REMOTE_ENDPOINT", "KIMCHI_API_KEY"))
    if len(arguments) != 2 or arguments[0] != "ssh-proxy":
        raise UsageError("kimchi runs this program, as `ssh-proxy HOST`")
    if not (endpoint and key):
        raise UsageError('log in to kimchi, and start it after `eval "$(onggi env)"`')
    server = Server(server_url(endpoint), key.strip())
    request = Transport(server).request
    workspace = _workspace_id(request, arguments[1])
    reply = request("POST", f"{_PREFIX}/workspace-tokens:exchange", json={"workspaceId": workspace})
    return Access(workspace, f"{server.url}/w/{workspace}", reply["token"])


def main() -> None:
    # httpx would load its own command line, which doubles its import time.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    try:
        access = _access(sys.argv[1:])
    except OnggiError as error:
        sys.exit(printable(f"Cannot reach the workspace: {error}"))
    except KeyboardInterrupt:
        sys.exit(130)
    tunnel.carry(access.socket_url("/ssh"), access.token, None)


if __name__ == "__main__":
    reporter.set_default(StderrReporter())
    main()
