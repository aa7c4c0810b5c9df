"""`onggi attach`."""

import shlex
import shutil
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from onggi.commands.options import OptionalRef
from onggi.errors import OnggiError, UsageError
from onggi.ui.reporter import note
from onggi.workspaces import lookup

if TYPE_CHECKING:
    from onggi.api.client import Client
    from onggi.api.models import Workspace


def attach(
    ref: OptionalRef = None,
    session: Annotated[
        str | None, typer.Argument(metavar="[SESSION]", help="Default: the last one active.")
    ] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Watch, without typing.")] = False,
) -> None:
    """Open a workspace's sessions as tabs. Ctrl+D leaves them running."""
    from onggi.api.client import Client

    if not can_attach():
        raise UsageError("attach needs a terminal; `onggi exec` runs a command without one")
    client = Client()
    open_workspace(client, lookup.find(client, ref), session, read_only=read_only)


def open_workspace(
    client: "Client",
    workspace: "Workspace",
    session: str | None,
    *,
    read_only: bool = False,
    new_shell: bool = False,
) -> None:
    """Wakes the workspace and shows `session`, a new shell, or else the session last active."""
    from onggi.state.config import load_config

    load_config()  # A bad config is reported before anything is woken or started.
    if session and not workspace.session(session):
        names = ", ".join(each.name for each in workspace.sessions) or "none"
        raise OnggiError(f"{workspace.name} has no session {session}; its sessions: {names}")
    if workspace.role == "watcher":
        read_only = True
        if workspace.status != "ready":
            raise OnggiError(
                f"{workspace.name} is {workspace.status}, and you may only watch it; "
                f"ask {workspace.owner} to wake it"
            )
    if workspace.status != "ready":
        workspace = client.wake(workspace.id, note)
    if new_shell and not read_only:
        name = workspace.free_session_name("shell")
        client.start_session(workspace.id, name, cwd=workspace.directory, size=session_size())
    else:
        name = _choose(client, workspace, session, read_only)
    # Asking again is needed only to learn of a session that has just been started.
    listed = workspace.session(name)
    known = workspace if listed and listed.alive else None
    show(client, workspace.id, workspace.name, name, read_only=read_only, known=known)


def _choose(client: "Client", workspace: "Workspace", name: str | None, read_only: bool) -> str:
    """Gives the session to show. One that a wake could not restore is replaced by a shell."""
    # The tabs of the template's start-up take no commands, so they are shown only by name.
    wanted = [each for each in workspace.sessions if name or read_only or not each.startup]
    candidates = [each for each in wanted if name in (None, each.name)]
    last = max(
        candidates,
        key=lambda each: (each.alive, not each.startup, each.last_activity_at),
        default=None,
    )
    if last and (last.alive or (name and last.exit_code is not None)):
        return last.name
    if read_only:
        raise OnggiError(f"nothing is running in {workspace.name}, so there is nothing to watch")
    if last and last.exit_code is None:
        note(f"Session {last.name} ended when the workspace stopped; this is a new shell.")
        client.delete_session(workspace.id, last.name)
        name, cwd = last.name, last.cwd
    else:
        name, cwd = workspace.free_session_name("shell"), workspace.directory
    return client.start_session(workspace.id, name, cwd=cwd, size=session_size()).name


def can_attach() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def session_size() -> tuple[int, int]:
    """Gives the room that a session has under the viewer's bar."""
    columns, lines = shutil.get_terminal_size()
    return min(columns, 1000), min(max(lines - 1, 1), 1000)


def show(
    client: "Client",
    workspace_id: str,
    name: str,
    session: str,
    *,
    read_only: bool,
    known: "Workspace | None" = None,
    notice: str = "",
) -> None:
    from onggi.api.client import Client
    from onggi.state.config import load_config
    from onggi.terminal.attachment import Attachment
    from onggi.terminal.viewer import view

    keys = load_config().keys
    # The viewer polls, which must not start a controller that `onggi down` stopped.
    polling_client = Client(stay_down=True)
    attachment = Attachment(
        polling_client,
        known or lookup.find(client, workspace_id),
        read_only=read_only,
        waking_client=client,
    )
    session, running, status, has_others = view(attachment, session, keys, notice)
    name = attachment.workspace.name  # It may have been renamed meanwhile.
    if attachment.asleep:
        watching = attachment.workspace.role == "watcher"
        waker = attachment.workspace.owner if watching else f"`onggi attach {shlex.quote(name)}`"
        note(f"{name} is hibernated; {waker} wakes it.")
    elif running:
        # Without its name, `attach` opens the session that was last active, which may be another.
        words = shlex.join([name, session] if has_others else [name])
        note(f"Session {session} keeps running; `onggi attach {words}` returns to it.")
    else:
        ending = "has ended" if status is None else f"ended with status {status}"
        note(f"Session {session} {ending}. Its files are still in {name}.")
