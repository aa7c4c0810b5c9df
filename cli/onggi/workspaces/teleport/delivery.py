"""Carries out a plan: makes or wakes a workspace, and sends it the files, secrets and agent."""

import contextlib
import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from onggi.api.client import Client
from onggi.api.models import Session, Workspace
from onggi.api.run_models import RunAgent
from onggi.connection.ssh import Ssh
from onggi.conversations.upload import Launch
from onggi.credentials import git_tokens
from onggi.credentials.held_back import notice
from onggi.errors import UsageError
from onggi.git import queries
from onggi.options import Option
from onggi.transfer.push.prefetch import Prefetch
from onggi.transfer.push.retry import send_resuming
from onggi.transfer.push.survey import Survey
from onggi.ui.reporter import note, warn
from onggi.workspaces import lifecycle, lookup
from onggi.workspaces.teleport import abandoned, resumable
from onggi.workspaces.teleport.plan import Clone, TeleportPlan
from onggi.workspaces.teleport.request import TeleportRequest


@dataclass(frozen=True)
class Delivery:
    """A filled workspace in which nothing has been started yet."""

    workspace: Workspace
    plan: TeleportPlan
    cwd: str  # the directory there that stands for the current one here
    launch: Launch
    running: Session | None = None  # a session that makes a new one needless
    unlock_tree: Callable[[], None] = lambda: None

    @property
    def new(self) -> bool:
        return not self.plan.into

    @property
    def startup_directory(self) -> str | None:
        """Where the template's start-up is to begin, or None if that is not for this teleport."""
        # A workspace with no session was made through the API, or its first teleport was killed.
        return self.plan.setup_directory if self.new or not self.workspace.sessions else None

    @property
    def held_back(self) -> Sequence[str]:
        return self.plan.held_back

    def run_agent(self) -> RunAgent:
        return self.launch.for_run(self.plan.agent.selected if self.plan.agent else None)


@contextlib.contextmanager
def deliver(client: Client, request: TeleportRequest, plan: TeleportPlan) -> Iterator[Delivery]:
    tree = plan.files if isinstance(plan.files, Survey) else None
    with (
        Prefetch(tree) if tree else contextlib.nullcontext() as prefetch,
        _reused(client, request, plan, plan.into)
        if plan.into
        else _created(client, request, plan, prefetch) as workspace,
    ):
        running = _named_session_if_running(workspace, request, plan)
        agent = None if running else plan.agent
        agent = agent and agent.checked(client, workspace, request.command, new=not plan.into)
        cwd = _send_files(client, workspace, request, plan, prefetch)
        if isinstance(clone := plan.files, Clone) and not running:
            note(f"Cloning {plan.name}…")
            with git_tokens.explaining_refused_logins():
                client.clone(workspace.id, plan.remote_directory, clone.repository, clone.branch)

        launch = Launch(request.command)
        if agent:
            may_rejoin = request.session and not (request.session.name or request.command)
            earlier = agent.session_in(workspace, cwd) if may_rejoin else None
            launch = agent.upload(
                client, workspace.id, cwd, plan.held_back, request.command, rejoin=bool(earlier)
            )
            running = earlier if launch.agent and not launch.command else None

        # These come before the caller's block, which may last as long as the work does.
        if workspace.directory != plan.remote_directory:
            workspace = client.change(workspace.id, directory=plan.remote_directory)
        if request.remember:
            lookup.remember(client, plan.root, workspace.id)
        yield Delivery(workspace, plan, cwd, launch, running)


@contextlib.contextmanager
def _created(
    client: Client, request: TeleportRequest, plan: TeleportPlan, prefetch: Prefetch | None
) -> Iterator[Workspace]:
    abandoned.remove_workspaces(client)
    with (
        contextlib.nullcontext(resumable.marked_id(client, plan.root))
        if request.resumable
        else abandoned.marked_id(client) as workspace_id,
        lifecycle.created(
            client,
            plan.name,
            workspace_id=workspace_id,
            keep_on_interrupt=request.resumable,
            while_starting=prefetch.start if prefetch else lambda: None,
            spec=plan.spec,
            template_name=request.source.template,
            directory=plan.remote_directory,
            agent_dependencies=plan.agent.selected.dependencies if plan.agent else (),
            tags=request.tags or None,
        ) as workspace,
    ):
        yield workspace


@contextlib.contextmanager
def _reused(
    client: Client, request: TeleportRequest, plan: TeleportPlan, workspace: Workspace
) -> Iterator[Workspace]:
    abandoned.keep_workspace(client, workspace.id)
    if plan.differs_from(workspace):
        warn(
            f"kimchi_workspace.yaml has changed since {workspace.name} was created, and a template "
            "applies only at creation. To use it, teleport into a new workspace (no ",
            Option.WORKSPACE,
            ").",
        )
    with (
        resumable.discarding_if_broken(client, workspace)
        if request.resumable
        else contextlib.nullcontext()
    ):
        if not request.tags.items() <= workspace.tags.items():
            client.change(workspace.id, tags={**workspace.tags, **request.tags})
        yield client.wake(workspace.id, note)


def _named_session_if_running(
    workspace: Workspace, request: TeleportRequest, plan: TeleportPlan
) -> Session | None:
    name = request.session.name if request.session else None
    existing = workspace.session(name) if name else None
    if not (existing and existing.alive):
        return None
    # A command, a prompt and a clone of another repository each need a session of their own.
    clones_anew = isinstance(plan.files, Clone) and existing.cwd != plan.remote_directory
    if request.command or clones_anew or (plan.agent and plan.agent.selected.options.starts_anew):
        raise UsageError(f"session {name} is still running; choose another name")
    if plan.agent:
        note(f"Session {name} is still running, so only the files go; leave out NAME for more.")
    return existing


def _send_files(
    client: Client,
    workspace: Workspace,
    request: TeleportRequest,
    plan: TeleportPlan,
    prefetch: Prefetch | None,
) -> str:
    """Sends the tree, the user's name and the credentials. Gives the working directory there."""

    def send_author() -> None:
        if any(author := queries.author(plan.root)):
            client.set_git_author(workspace.id, *author)

    def connect() -> Ssh:
        return Ssh(client.access(workspace.id), transfer=True)

    cwd = plan.remote_directory
    if plan.secrets:
        plan.secrets.grant(client, workspace.id)
    if prefetch:
        prefetch.tasks += [request.while_waiting, send_author]
        send_resuming(prefetch, connect, workspace.id, cwd, new=not plan.into)
        if reasons := prefetch.survey.reasons:
            warn(*notice(reasons))
        cwd = posixpath.normpath(f"{cwd}/{prefetch.survey.subdirectory}")
    else:
        send_author()
    # The token goes after the tree, so that the worker sees how the tree's remotes are spelt.
    if plan.git_token:
        plan.git_token.forward(client, workspace.id)
    return cwd
