"""Finds or makes the workspace of the editor's project, keeps it up to date, and starts its agent.

Every call blocks. The tree is sent as in any repeated teleport, so a change that was made only in
the workspace stays.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from onggi.acp import agents
from onggi.acp.bridge import OpenProject, pull_advice
from onggi.acp.paths import Paths, spelling_of
from onggi.api.client import Client
from onggi.api.models import Workspace
from onggi.connection.access import Access
from onggi.errors import ApiError, OnggiError, UsageError
from onggi.transfer.locks import taking_turns
from onggi.ui.reporter import note, warn
from onggi.workspaces import lookup, startup
from onggi.workspaces.teleport import resumable
from onggi.workspaces.teleport.delivery import Delivery
from onggi.workspaces.teleport.named_credentials import NamedCredentials
from onggi.workspaces.teleport.operation import teleport
from onggi.workspaces.teleport.plan import destination
from onggi.workspaces.teleport.request import Consent, Source, TeleportRequest

# A teleport that is left at a question holds the lock, and the editor must get an answer.
_LOCK_SECONDS = 300


@dataclass(frozen=True)
class Options:
    workspace: str | None
    agent: str | None
    command: Sequence[str]
    yolo: bool
    yes: bool
    git_token: bool


class Project:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._opened: OpenProject | None = None
        self._session: str | None = None
        self._directory: Path
        self._delivery: Delivery

    @cached_property
    def _client(self) -> Client:
        return Client()

    def open(self, cwd: str) -> OpenProject:
        """Teleports the project. The first directory that opens decides which project that is."""
        if self._opened:
            return self._opened
        if not (Path(cwd).is_absolute() and Path(cwd).is_dir()):
            raise UsageError(f"{cwd} is not the absolute path of a directory on this machine")
        self._directory = directory = Path(cwd).resolve()
        client, options = self._client, self._options
        agent = agents.chosen(options.agent, directory, options.command)
        request = TeleportRequest(
            Source(directory, options.workspace, allow_dirty=True),
            Consent.to_everything(options.yes),
            NamedCredentials(git_token=options.git_token),
            command=options.command,
            select_agent=lambda: agent,
            reuse=lambda root, _: self._last_workspace(root),
            acp=True,
            resumable=True,
        )
        # An editor may start several bridges at once, so each waits for the tree's lock.
        with taking_turns(_LOCK_SECONDS), teleport(client, request) as made:
            self._delivery, plan = made, made.plan
            if agent and not options.command:
                agents.install_translator(client, made.workspace.id, agent)
            resumable.finish(client, made.workspace, plan.setup_directory)
            self._start()
        root = spelling_of(plan.root, Path(cwd))
        self._opened = OpenProject(
            made.workspace.name, Paths(root, plan.remote_directory, made.cwd)
        )
        note(pull_advice(made.workspace.name))
        return self._opened

    def refresh(self) -> None:
        """Sends what was edited here since the last turn, and waits for services that woke."""
        source = Source(self._directory, self._delivery.workspace.id, allow_dirty=True)
        with (
            taking_turns(_LOCK_SECONDS),
            teleport(self._client, TeleportRequest(source, consent=None)),
        ):
            pass
        startup.wait_or_warn(self._client, self._delivery.workspace)

    def locate_session(self, restart: bool) -> tuple[Access, str]:
        """Gives a token and the name of the agent's session, which `restart` replaces first."""
        if restart:
            self._start()
        assert self._session
        return self._client.access(self._delivery.workspace.id), self._session

    def close(self) -> None:
        """Ends the agent with the bridge, as a local agent would end. Its files stay."""
        try:
            if self._session:
                self._client.delete_session(self._delivery.workspace.id, self._session)
        except OnggiError as error:
            if not (isinstance(error, ApiError) and error.status == 404):
                warn(f"the agent was left running: {error}")

    def _last_workspace(self, root: Path) -> Workspace | None:
        last = lookup.last_workspace(self._client, root)
        # The workspace may belong to a parent folder or to a clone. Sending this project there
        # would change what their `pull` brings back.
        ours = last and last.directory == destination(root, last) and last.status != "deleting"
        return last if ours else None

    def _start(self) -> None:
        self.close()
        # Each bridge has its own session, as a second client of a session replaces the first.
        self._session, made = f"acp-{uuid.uuid4().hex[:12]}", self._delivery
        self._client.start_session(
            made.workspace.id,
            self._session,
            cwd=made.cwd,
            command=self._options.command,
            agent=made.launch.agent,
            model_hosts=made.launch.model_hosts,
            agent_mode="ACP",
            yolo=self._options.yolo,
        )
