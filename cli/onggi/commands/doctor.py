"""`onggi doctor`: checks this machine's tools and the server, and says what to do about a fault."""

import contextlib
import shutil
import sys
from typing import NamedTuple

import typer

from onggi.commands.options import Json, Yes
from onggi.errors import OnggiError
from onggi.ui import output

_CLIENT_TOOLS = {"git": "git", "ssh": "the OpenSSH client", "rsync": "rsync"}


class _Check(NamedTuple):
    name: str
    status: str
    detail: str


def doctor(as_json: Json = False, yes: Yes = False) -> None:
    """Check that workspaces can be made and reached, and which limits are enforced."""
    checks = [*map(_tool, _CLIENT_TOOLS), *_server(yes)]
    if as_json:
        output.print_json([check._asdict() for check in checks])
    else:
        output.print_table(("CHECK", "STATUS", "DETAIL"), checks)
    if any(check.status == "failed" for check in checks):
        raise typer.Exit(1)


def _tool(name: str) -> _Check:
    from onggi.transfer.rsync import trial_failure

    if path := shutil.which(name):
        if name == "rsync" and (failure := trial_failure()):
            return _Check(name, "failed", f"a trial copy failed ({failure}); install another rsync")
        return _Check(name, "ok", path)
    return _Check(name, "failed", f"not on PATH; install {_CLIENT_TOOLS[name]}")


def _server(yes: bool) -> list[_Check]:
    from onggi.api.client import Client
    from onggi.state.servers import configured_server, is_box

    try:
        if (server := configured_server()) and is_box(server.url):
            return _box(server.url)
        if server:
            Client().whoami()
            return [_Check("server", "ok", f"{server.url} answers and accepts the key")]
        if sys.platform == "linux":
            return _this_machine(yes)
    except OnggiError as error:
        return [_Check("server", "failed", str(error))]
    advice = (
        "sandboxes need Linux: run `onggi login ssh://user@host`, "
        "or `onggi serve` on a Linux machine, then `onggi login URL` here"
    )
    return [_Check("server", "failed", advice)]


def _box(url: str) -> list[_Check]:
    from onggi.connection.box.client import BoxClient
    from onggi.connection.transport import Transport
    from onggi.state.servers import Server

    box = BoxClient(url)
    answer = box.ask("check", may_ask=True)
    checks = [_Check(**each) for each in answer["checks"]]
    if _controller_is_broken(checks):
        return checks
    try:
        box.ensure(may_ask=True)
        with contextlib.closing(Transport(Server(url))) as transport:
            transport.check_protocol()
    except OnggiError as error:
        return [_Check("server", "failed", str(error)), *checks]
    return [_Check("server", "ok", f"{url} answers, with Onggi {answer['version']}"), *checks]


def _this_machine(yes: bool) -> list[_Check]:
    from onggi.connection import embedded
    from onggi.connection.apparmor import offer_apparmor
    from onggi.connection.transport import Transport

    offer_apparmor(yes)
    checks = [_Check(**each) for each in embedded.checks()]
    server = _Check("server", "ok", "none is configured, so sandboxes run on this machine")
    if not (embedded.is_down() or _controller_is_broken(checks)) and embedded.answers():
        try:
            with contextlib.closing(Transport(None, stay_down=True)) as transport:
                transport.check_protocol()
        except OnggiError as error:
            server = _Check("server", "failed", str(error))
    return [server, *checks]


def _controller_is_broken(checks: list[_Check]) -> bool:
    return any((each.name, each.status) == ("controller", "failed") for each in checks)
