"""Starts a template's `install`, `services` and `setup`, and waits for them.

They run in the sandbox, and go on if this process leaves. A workspace whose template has none of
them costs no request here.
"""

import contextlib
import math
import shlex
import termios
import time
from collections.abc import Callable, Iterator

from onggi import cancellation
from onggi.api.client import Client
from onggi.api.models import Startup, Workspace
from onggi.errors import ApiError, CommandError, OnggiError
from onggi.text import printable
from onggi.ui.reporter import confirm, interactive, note, warn
from onggi.workspaces import blocked_hosts

_SECTIONS = ("install", "services", "setup")
# A question about a host is asked after at most this long.
_WAIT_SECONDS = 1
# A sandbox that always answers at once must not make us spin.
_PAUSE_SECONDS = 0.02
_READING_SECONDS, _WAKING_SECONDS = 1, 0.1
_SHOWN_LINES = 20
_WORKER_FAULT = 502


class StartupError(OnggiError):
    """A part has failed. `workspace` is as it was just afterwards."""

    def __init__(self, failure: Startup, workspace: Workspace) -> None:
        super().__init__("\n".join(map(printable, _account(failure) + _advice(failure, workspace))))
        self._failure, self._workspace = failure, workspace

    def as_command_error(self) -> CommandError:
        """This is for a workspace that is about to be destroyed, and so cannot be mended."""
        failure, lines = self._failure, _account(self._failure)
        if self._workspace.blocked:
            lines.append(f"{_refusals(self._workspace)} List what it needs in `egressPolicy`.")
        message = "\n".join(map(printable, lines))
        return CommandError(failure.part, failure.exit_code, failure.output.encode(), b"", message)


def sections_of(workspace: Workspace) -> list[str]:
    return [each for each in _SECTIONS if workspace.spec.get(each)]


def start(
    client: Client,
    workspace: Workspace,
    cwd: str | None = None,
    beside: str = "",
    size: tuple[int, int] = (80, 24),
) -> None:
    """Give `cwd` once a new workspace has its files. Later calls try again whatever has failed.

    `beside` names the user's own session, which keeps its name even if that is a service's.
    """
    if sections_of(workspace):
        client.start_up(workspace.id, cwd, beside, size)


def complete(client: Client, workspace: Workspace, cwd: str | None = None) -> None:
    """Starts it as `start` does, and returns once it has succeeded."""
    if sections_of(workspace):
        with _asking(client, workspace) as ask:
            start(client, workspace, cwd)
            _wait(client, workspace, ask)


def wait(client: Client, workspace: Workspace, until: float = math.inf) -> None:
    """Returns once it has succeeded, or at that time of the monotonic clock."""
    if not sections_of(workspace):
        return
    # A look would wake the workspace too, but would wait for that with no limit.
    while until < math.inf and client.wake(workspace.id, wait=False).status == "starting":
        if time.monotonic() >= until:
            return
        cancellation.sleep(_WAKING_SECONDS)
    if not _look(client, workspace).is_over:
        with _asking(client, workspace) as ask:
            _wait(client, workspace, ask, until)


def wait_or_warn(client: Client, workspace: Workspace, until: float = math.inf) -> None:
    """For a command that goes on after a failure, since it may be the one that mends it."""
    try:
        wait(client, workspace, until)
    except StartupError as error:
        warn(str(error))
    except ApiError as error:
        if error.status != _WORKER_FAULT:
            raise
        warn(f"this does not wait for the template's start-up: {error}")


def _look(client: Client, workspace: Workspace, seconds: float = 0, seen: str = "") -> Startup:
    try:
        return client.startup(workspace.id, seconds, seen)
    except ApiError as error:
        if error.status != _WORKER_FAULT:
            raise
    # The start-up outlives a worker that dies, and the next worker answers.
    return client.startup(workspace.id, seconds, seen)


def _wait(
    client: Client, workspace: Workspace, ask: Callable[[], bool], until: float = math.inf
) -> None:
    said = ""
    while (left := until - time.monotonic()) > 0:
        if (now := _look(client, workspace, min(left, _WAIT_SECONDS), said)).is_over:
            return
        if ask():
            continue  # A yes has a failed `install` tried again.
        if now.state == "failed":
            client.egress_log(workspace.id, 1)  # This brings the blocked hosts up to date.
            raise StartupError(now, client.get(workspace.id))
        if now.message not in ("", said):
            note(now.message)
        said = now.message
        cancellation.sleep(_PAUSE_SECONDS)


@contextlib.contextmanager
def _asking(client: Client, workspace: Workspace) -> Iterator[Callable[[], bool]]:
    """Gives a function that asks the user about each waiting host, and says if it allowed any."""
    if not (interactive() and workspace.role == "owner"):
        yield lambda: False
        return
    from onggi.workspaces.questions import Listener  # It is slow to load.

    answered: set[str] = set()

    def ask() -> bool:
        allowed = False
        while entry := next((each for each in listener.entries if each not in answered), None):
            answered.add(entry)
            allowed |= _ask_about(client, workspace, entry)
        return allowed

    with contextlib.closing(listener := Listener(client.access(workspace.id))):
        yield ask


def _ask_about(client: Client, workspace: Workspace, entry: str) -> bool:
    # The sandbox chooses this moment, so what was typed before it could be read is no answer.
    note(f"A connection to {entry} is waiting.")
    cancellation.sleep(_READING_SECONDS)
    termios.tcflush(0, termios.TCIFLUSH)
    if not confirm(f"Allow {entry} for this workspace?", yes=False):
        client.refuse_egress(workspace.id, entry)
        return False
    if warning := client.allow_egress(workspace.id, entry):
        warn(warning)
    return True


def _account(failure: Startup) -> list[str]:
    lines = failure.output.rstrip().splitlines()[-_SHOWN_LINES:]
    return [failure.message + (":" if lines else "."), *(f"  {e.expandtabs()}" for e in lines)]


def _refusals(workspace: Workspace) -> str:
    return f"The workspace was refused {blocked_hosts.summary(workspace, most=5)}."


def _advice(failure: Startup, workspace: Workspace) -> list[str]:
    lines = [f"{_refusals(workspace)} {blocked_hosts.hint(workspace)}"] if workspace.blocked else []
    name = shlex.quote(workspace.name)
    lines.append(f"Once the cause is mended, `onggi wake {name}` tries again.")
    if tab := next((each for each in workspace.sessions if each.startup == failure.part), None):
        shown = f"`onggi attach {name} {tab.name}` shows its tab"
        lines.append(f"{shown}; close that to go on without it.")
    return lines
