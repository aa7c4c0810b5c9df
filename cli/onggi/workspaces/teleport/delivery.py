"""Takes a checked departure to a workspace: makes or wakes one, fills it, and starts a session."""

import contextlib
import importlib
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from onggi.api.client import Client
from onggi.api.models import Session, Workspace
from onggi.connection.ssh import Ssh
from onggi.conversations.translators import is_made_from
from onggi.conversations.upload import Launch
from onggi.credentials import git_tokens
from onggi.credentials.held_back import notice
from onggi.errors import UsageError
from onggi.git import queries
from onggi.state import leftovers
from onggi.templates import accepted
from onggi.transfer.push.prefetch import HeadStart
from onggi.transfer.push.retry import send_resuming
from onggi.transfer.push.survey import Survey
from onggi.ui.reporter import note, warn
from onggi.workspaces.creation import created
from onggi.workspaces.setup import start_setup, wait_for_setup
from onggi.workspaces.teleport.plan import Clone, Departure

_DEFAULT_SESSION = "main"


@dataclass(frozen=True)
class Delivery:
    """A filled workspace in which nothing has been started."""

    client: Client
    workspace: Workspace
    cwd: str
    launch: Launch
    new: bool  # made by this delivery
    setup_directory: str

    def set_up(self, *, wait: bool = True) -> None:
        """Run the template's `setup` in a new workspace, which counts as using it."""
        if self.new:
            start_setup(self.client, self.workspace, self.setup_directory, "", (80, 24))
            if wait:
                wait_for_setup(self.client, self.workspace)


@dataclass(frozen=True)
class Arrival:
    workspace: str
    name: str
    session: str
    cwd: str


@contextlib.contextmanager
def deliver(
    client: Client,
    departure: Departure,
    *,
    into: Workspace | None = None,
    command: Sequence[str] = (),
    remember: bool = True,
    keeper: Callable[[str], None] | None = None,
) -> Iterator[Delivery]:
    """Make or reuse a workspace and fill it, but start nothing. `command` replaces the agent.

    If the body raises, a workspace that was made here and in which nothing has run is deleted.
    With `remember`, it becomes the workspace that commands in this directory mean.
    `keeper` is as for `created`.
    """
    departure = _without_credentials(departure).into(into)
    with _opened(client, departure, into, keeper) as (workspace, ahead):
        passenger = departure.passenger
        passenger = passenger and passenger.checked(client, workspace, command, new=not into)
        cwd = _fill(client, workspace, departure, ahead, new=not into)
        _clone(client, workspace, departure)
        launch = Launch(command)
        if passenger:
            launch = passenger.board(client, workspace.id, cwd, departure.held_back, command, False)
        # Before the body, which may last as long as the work does.
        workspace = _settle_in(client, workspace, departure)
        if remember:
            client.remember(departure.root, workspace.id)
        yield Delivery(client, workspace, cwd, launch, not into, departure.setup_directory)


def teleport(
    client: Client,
    departure: Departure,
    *,
    into: Workspace | None = None,
    session: str | None = None,
    command: Sequence[str] = (),
    size: tuple[int, int] = (80, 24),
    attaching: bool = False,
) -> Arrival:
    """As `deliver`, and then start a session, or join one that is running."""
    _check_name(session)
    departure = _without_credentials(departure).into(into)
    with _opened(client, departure, into) as (workspace, ahead):
        running = _still_running(workspace, session, departure, command)
        passenger = None if running else departure.passenger
        passenger = passenger and passenger.checked(client, workspace, command, new=not into)
        if attaching and ahead:
            ahead.chores.append(lambda: importlib.import_module("onggi.terminal.viewer"))
        cwd = _fill(client, workspace, departure, ahead, new=not into)
        if attaching:
            from onggi.terminal.presence import announce

            announce(client.access(workspace.id))
        launch = Launch(command)
        if passenger:
            held_back = departure.held_back
            twin = None if session or command else passenger.session_in(workspace, cwd)
            launch = passenger.board(client, workspace.id, cwd, held_back, command, bool(twin))
            running = twin if launch.agent and not launch.command else None
        if not (running or session or launch.command or attaching):
            running = _shell_in(client, workspace, departure, cwd)
        if running:
            session, cwd = running.name, running.cwd
        else:
            session = session or workspace.free_session_name(_DEFAULT_SESSION)
            if workspace.session(session):
                client.delete_session(workspace.id, session)
            with _cloning(departure) as clone:
                client.start_session(
                    workspace.id,
                    session,
                    cwd=cwd,
                    size=size,
                    command=launch.command,
                    agent=launch.agent,
                    model_hosts=launch.model_hosts,
                    **clone,
                )
        if not into:
            start_setup(client, workspace, departure.setup_directory, session, size)
    _settle_in(client, workspace, departure)
    client.remember(departure.root, workspace.id)
    return Arrival(workspace.id, workspace.name, session, cwd)


def _fill(
    client: Client,
    workspace: Workspace,
    departure: Departure,
    ahead: HeadStart | None,
    *,
    new: bool,
) -> str:
    """Gives the directory there that stands for the current one here."""
    cwd = departure.remote_directory
    if departure.loans:
        departure.loans.make(client, workspace.id)

    def name_author() -> None:
        if any(author := queries.author(departure.root)):
            client.set_git_author(workspace.id, *author)

    if ahead:
        ahead.chores.append(name_author)
        _send_tree(client, workspace, ahead, cwd, new=new)
        cwd = posixpath.normpath(f"{cwd}/{ahead.survey.subdirectory}")
    else:
        name_author()
    # After the tree, so that the worker sees how its remotes are spelt.
    if departure.git_token:
        departure.git_token.forward(client, workspace.id)
    return cwd


def _settle_in(client: Client, workspace: Workspace, departure: Departure) -> Workspace:
    if workspace.directory != departure.remote_directory:
        workspace = client.change(workspace.id, directory=departure.remote_directory)
    return workspace


def _check_name(session: str | None) -> None:
    if session is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", session):
        raise UsageError(
            "a session's name is up to 64 letters, digits, - and _; a command goes after --"
        )


def _still_running(
    workspace: Workspace, name: str | None, departure: Departure, command: Sequence[str]
) -> Session | None:
    existing = workspace.session(name) if name else None
    if not (existing and existing.alive):
        return None
    # A command, a prompt and a clone all need a session to start.
    clones_anew = isinstance(departure.source, Clone) and existing.cwd != departure.remote_directory
    if command or clones_anew or (departure.passenger and departure.passenger.choice.wish.directs):
        raise UsageError(f"session {name} is still running; choose another name")
    if departure.passenger:
        note(f"Session {name} is still running, so only the files go; leave out NAME for more.")
    return existing


def _shell_in(
    client: Client, workspace: Workspace, departure: Departure, cwd: str
) -> Session | None:
    """That of an earlier teleport. Nobody would see a new one, and they would pile up."""
    for each in workspace.sessions:
        ours = re.fullmatch(rf"{_DEFAULT_SESSION}(-\d+)?", each.name)
        if ours and (each.alive, each.agent, each.cwd) == (True, None, cwd):
            _clone(client, workspace, departure)
            return each
    return None


def _clone(client: Client, workspace: Workspace, departure: Departure) -> None:
    """For when no session starts, which would otherwise do it."""
    if isinstance(clone := departure.source, Clone):
        with _cloning(departure):
            client.clone(workspace.id, departure.remote_directory, clone.repository, clone.branch)


def _without_credentials(departure: Departure) -> Departure:
    if not isinstance(clone := departure.source, Clone):
        return departure
    address = git_tokens.address_to_clone(clone.repository, departure.git_token)
    return replace(departure, source=Clone(address, clone.branch))


@contextlib.contextmanager
def _cloning(departure: Departure) -> Iterator[dict[str, Any]]:
    clone = vars(departure.source) if isinstance(departure.source, Clone) else {}
    if clone:
        note(f"Cloning {departure.name}…")
    with git_tokens.explaining_refused_logins():
        yield clone


def _send_tree(
    client: Client, workspace: Workspace, ahead: HeadStart, cwd: str, *, new: bool
) -> None:
    def connect() -> Ssh:
        return Ssh(client.access(workspace.id), transfer=True)

    send_resuming(ahead, connect, workspace.id, cwd, new=new)
    if reasons := ahead.survey.reasons:
        warn(*notice(reasons))


@contextlib.contextmanager
def _opened(
    client: Client,
    departure: Departure,
    into: Workspace | None,
    keeper: Callable[[str], None] | None = None,
) -> Iterator[tuple[Workspace, HeadStart | None]]:
    """A ready workspace, and the tree to send there unless it is to clone."""
    source, passenger = departure.source, departure.passenger
    with HeadStart(source) if isinstance(source, Survey) else contextlib.nullcontext() as ahead:
        if into:
            leftovers.keep_workspace(client, into.id)
            yield _reused(client, into, departure), ahead
            return
        leftovers.remove_workspaces(client)
        with (
            contextlib.nullcontext() if keeper else leftovers.workspace_id(client) as workspace_id,
            created(
                client,
                departure.name,
                workspace_id=workspace_id,
                keeper=keeper,
                meanwhile=ahead.take if ahead else lambda: None,
                spec=departure.spec,
                template_name=departure.template_name,
                directory=departure.remote_directory,
                agent_dependencies=passenger.choice.dependencies if passenger else (),
                tags=departure.tags or None,
            ) as workspace,
        ):
            yield workspace, ahead


def _reused(client: Client, workspace: Workspace, departure: Departure) -> Workspace:
    proposed = not departure.spec and accepted.includes(departure.root, workspace.spec)
    if not (is_made_from(workspace.spec, departure.spec) or proposed):
        warn(
            f"kimchi_workspace.yaml has changed since {workspace.name} was created, and a template "
            "applies only at creation. To use it, teleport into a new workspace (no --workspace)."
        )
    if not departure.tags.items() <= workspace.tags.items():
        client.change(workspace.id, tags={**workspace.tags, **departure.tags})
    return client.wake(workspace.id, note)
