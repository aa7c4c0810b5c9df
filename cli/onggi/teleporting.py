"""Teleport: check everything here first, then make a workspace, fill it and start a session."""

import contextlib
import posixpath
import re
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from onggi import git_tokens
from onggi.client import Client
from onggi.conversations import model_keys
from onggi.conversations.choosing import Choice
from onggi.conversations.moving import Launch, Passenger
from onggi.errors import ApiError, OnggiError, UsageError
from onggi.first_run import accepted
from onggi.git_credentials import push_address
from onggi.lending import Loans
from onggi.output import listing, note, printable, warn
from onggi.records import Session, Workspace
from onggi.setup_session import start_setup
from onggi.ssh import Ssh
from onggi.templates import locate_template, project_template
from onggi.trees import git
from onggi.trees.resuming import send_resuming
from onggi.trees.survey import Survey, survey

SANDBOX_HOME = "/home/sandbox"
_DEFAULT_SESSION = "main"


@dataclass(frozen=True)
class Clone:
    repository: str
    branch: str | None = None


@dataclass(frozen=True)
class Departure:
    """What is to be sent, checked before any workspace exists."""

    root: Path
    name: str
    source: Survey | Clone
    spec: dict[str, Any]
    template_folder: str = "."  # below the root; `setup` runs there
    # One of the organization's templates, in place of `spec`.
    template_name: str | None = None
    loans: Loans | None = None  # user-wide secrets that the user agreed to
    git_token: git_tokens.GitToken | None = None
    passenger: Passenger | None = None

    @property
    def remote_directory(self) -> str:
        return f"{SANDBOX_HOME}/{self.name}"


@dataclass(frozen=True)
class Arrival:
    workspace: str
    name: str
    session: str
    cwd: str


def prepare(
    directory: Path,
    *,
    clone: Clone | None = None,
    allow_dirty: bool = False,
    force: bool = False,
    includes: Sequence[str] = (),
) -> Departure:
    template = project_template(directory)
    spec = template.to_spec() if template else {}
    if clone and includes:
        raise UsageError("--git-repo sends no files; leave out --include, or use `onggi sync up`")
    if clone:
        return Departure(directory, _repository_name(clone.repository), clone, spec)
    tree = survey(directory, allow_dirty=allow_dirty, force=force, includes=includes)
    path = locate_template(directory)
    levels_up = len(directory.resolve().parts) - len(path.parent.parts) if path else 0
    folder = tree.subdirectory + "/.." * levels_up
    return Departure(tree.root, printable(tree.root.name)[:240], tree, spec, folder)


def with_git_token(
    client: Client, departure: Departure, *, into: Workspace | None, yes: bool
) -> Departure:
    """With a token for the repository's host, if there is one and the user agrees."""
    source = departure.source
    address = source.repository if isinstance(source, Clone) else push_address(departure.root)
    if not address:
        return departure
    token = git_tokens.offer(client, address, departure.root, into=into, yes=yes)
    return replace(departure, git_token=token)


def with_agent(
    client: Client,
    departure: Departure,
    choice: Choice | None,
    *,
    into: Workspace | None,
    yes: bool,
) -> Departure:
    """With the agent, its conversation, and its model's key if the user agrees."""
    if not choice:
        return departure
    lent = {each.name for each in departure.loans.secrets} if departure.loans else set()
    model = model_keys.offer(client, choice, into=into, lent=lent, yes=yes)
    return replace(departure, passenger=Passenger(choice, model))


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
    _check_name(session)
    departure = _without_credentials(departure)
    with _reused(client, into, departure) if into else _created(client, departure) as workspace:
        cwd, source = departure.remote_directory, departure.source
        running = _still_running(workspace, session, departure, command)
        passenger = None if running else departure.passenger
        passenger = passenger and passenger.checked(client, workspace, command, new=not into)
        if departure.loans:
            departure.loans.make(client, workspace.id)
        if any(author := git.author(departure.root)):
            client.set_git_author(workspace.id, *author)
        if isinstance(source, Survey):
            _send_tree(client, workspace, source, cwd, new=not into)
            cwd = posixpath.normpath(f"{cwd}/{source.subdirectory}")
        # After the tree, so that the worker sees how its remotes are spelt.
        _forward_git_token(client, workspace, departure.git_token)
        if attaching:
            from onggi.terminal.presence import announce

            announce(client.access(workspace.id))
        launch = Launch(command)
        if passenger:
            held_back = source.held_back if isinstance(source, Survey) else ()
            twin = None if session or command else passenger.session_in(workspace, cwd)
            launch = passenger.board(client, workspace.id, cwd, held_back, command, bool(twin))
            running = twin if launch.agent and not launch.command else None
        if running:
            session, cwd = running.name, running.cwd
        else:
            session = session or workspace.free_session_name(_DEFAULT_SESSION)
            if workspace.session(session):
                client.delete_session(workspace.id, session)
            clone = _announced_clone(departure)
            with git_tokens.explaining_refused_logins():
                client.start_session(
                    workspace.id, session, cwd=cwd, size=size, **vars(launch), **clone
                )
        if not into:
            folder = posixpath.normpath(f"{departure.remote_directory}/{departure.template_folder}")
            start_setup(client, workspace, folder, session, size)
    if workspace.directory != departure.remote_directory:
        client.change(workspace.id, directory=departure.remote_directory)
    client.remember(departure.root, workspace.id)
    return Arrival(workspace.id, workspace.name, session, cwd)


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


def _without_credentials(departure: Departure) -> Departure:
    if not isinstance(clone := departure.source, Clone):
        return departure
    address = git_tokens.address_to_clone(clone.repository, departure.git_token)
    return replace(departure, source=Clone(address, clone.branch))


def _forward_git_token(
    client: Client, workspace: Workspace, token: git_tokens.GitToken | None
) -> None:
    if token:
        token.forward(client, workspace.id)


def _announced_clone(departure: Departure) -> dict[str, Any]:
    if not isinstance(departure.source, Clone):
        return {}
    note(f"Cloning {departure.name}…")
    return vars(departure.source)


def _send_tree(client: Client, workspace: Workspace, tree: Survey, cwd: str, *, new: bool) -> None:
    def connect() -> Ssh:
        return Ssh(client.access(workspace.id), transfer=True)

    send_resuming(tree, connect, workspace.id, cwd, new=new)
    if tree.held_back:
        note(
            f"These may hold secrets, so they stayed here:\n{listing(tree.held_back)}\n"
            "`--include GLOB` sends them."
        )


@contextlib.contextmanager
def _reused(client: Client, workspace: Workspace, departure: Departure) -> Iterator[Workspace]:
    proposed = not departure.spec and accepted.includes(departure.root, workspace.spec)
    if workspace.spec != departure.spec and not proposed:
        warn(
            f"kimchi_workspace.yaml has changed since {workspace.name} was created, and a template "
            "applies only at creation. To use it, teleport into a new workspace (no --workspace)."
        )
    yield client.wake(workspace.id, note)


@contextlib.contextmanager
def _created(client: Client, departure: Departure) -> Iterator[Workspace]:
    # The id is ours before the request leaves, so that an interrupt at any point can clean up.
    workspace_id, passenger = str(uuid.uuid4()), departure.passenger
    client.whoami()  # with no server or no valid key, there will be nothing to clean up
    try:
        workspace = client.create(
            departure.name,
            spec=departure.spec,
            template_name=departure.template_name,
            directory=departure.remote_directory,
            workspace_id=workspace_id,
            agent_dependencies=passenger.choice.dependencies if passenger else (),
        )
        where = " in a sandbox on this machine" if client.embedded else ""
        note(f"Starting workspace {workspace.name}{where}…")
        yield client.wake(workspace_id, note)
    except BaseException:
        _discard(client, workspace_id)
        raise


def _discard(client: Client, workspace_id: str) -> None:
    try:
        client.delete(workspace_id, only_unused=True, wait=False)
    except OnggiError as error:
        if not (isinstance(error, ApiError) and error.status == 404):
            warn(f"{error}; `onggi delete {workspace_id}` removes the workspace")


def _repository_name(repository: str) -> str:
    last = re.split(r"[/:]", repository.partition("?")[0].rstrip("/"))[-1].removesuffix(".git")
    return re.sub(r"[^A-Za-z0-9._-]", "_", last).lstrip(".")[:240] or "repository"
