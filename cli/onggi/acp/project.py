"""The editor's project and its workspace: found or made, kept up to date, and given an agent.

Every call blocks. The tree goes as in any later teleport, so what changed only there stays.
"""

import contextlib
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from onggi.acp import agents
from onggi.acp.bridge import Site, way_home
from onggi.acp.paths import Paths, spelling_of
from onggi.api.client import Client
from onggi.api.models import Workspace
from onggi.connection.access import Access
from onggi.conversations.translators import with_translator
from onggi.errors import ApiError, OnggiError, UsageError
from onggi.git.queries import repository_root
from onggi.transfer.locks import exclusive
from onggi.ui.reporter import note, warn
from onggi.workspaces.teleport import delivery, plan, resumable
from onggi.workspaces.teleport.consent import clear

_LOCK_PATIENCE_SECONDS = 300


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
        self._site: Site | None = None
        self._session: str | None = None
        self._directory: Path
        self._delivery: delivery.Delivery

    @cached_property
    def _client(self) -> Client:
        return Client()

    def open(self, cwd: str) -> Site:
        """The first directory that opens decides the project."""
        if self._site:
            return self._site
        if not (Path(cwd).is_absolute() and Path(cwd).is_dir()):
            raise UsageError(f"{cwd} is not the absolute path of a directory on this machine")
        self._directory = directory = Path(cwd).resolve()
        client, options = self._client, self._options
        choice = agents.chosen(options.agent, directory, options.command)
        with self._tree() as departure:
            into = self._workspace(departure)
            departure = departure.into(into)
            departure = clear(
                client,
                departure,
                directory,
                choice,
                into=into,
                yes=options.yes,
                git_token=options.git_token,
            )
            if choice and not (into or options.command):
                spec = with_translator(departure.spec, choice.adapter)
                departure = replace(departure, spec=spec)
            keeper = partial(resumable.begin, client, departure.root)
            delivering = delivery.deliver(
                client, departure, into=into, command=options.command, keeper=keeper
            )
            with resumable.carrying_on(client, into), delivering as made:
                self._delivery = made
                if choice and not options.command:
                    agents.install_translator(made, choice)
                resumable.finish(made)
                self._start()
        root = spelling_of(departure.root, Path(cwd))
        self._site = Site(made.workspace.name, Paths(root, departure.remote_directory, made.cwd))
        note(way_home(made.workspace.name))
        return self._site

    def refresh(self) -> None:
        """Send what was edited here since the last turn."""
        into = self._client.find(self._delivery.workspace.id)
        with self._tree() as departure, delivery.deliver(self._client, departure, into=into):
            pass

    def reach(self, anew: bool) -> tuple[Access, str]:
        if anew:
            self._start()
        assert self._session
        return self._client.access(self._delivery.workspace.id), self._session

    def close(self) -> None:
        """The agent ends with the bridge, as a local one would. Its files stay."""
        try:
            if self._session:
                self._client.delete_session(self._delivery.workspace.id, self._session)
        except OnggiError as error:
            if not (isinstance(error, ApiError) and error.status == 404):
                warn(f"the agent was left running: {error}")

    def _workspace(self, departure: plan.Departure) -> Workspace | None:
        if self._options.workspace is not None:
            return self._client.find(self._options.workspace)
        last = self._client.last_workspace(departure.root)
        # It may be that of a folder above, or of a clone, whose `pull` must keep its meaning.
        there = departure.into(last).remote_directory
        ours = last and last.directory == there and last.status != "deleting"
        return last if ours else None

    def _start(self) -> None:
        self.close()
        # A session of its own, since a second client of one session would replace the first.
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

    @contextlib.contextmanager
    def _tree(self) -> Iterator[plan.Departure]:
        """Waits its turn, as an editor may start several bridges at once."""
        root = repository_root(self._directory) or self._directory
        deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS
        with contextlib.ExitStack() as held:
            while True:
                try:
                    held.enter_context(exclusive(root))
                    break
                except OnggiError:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(0.1)
            yield plan.prepare(self._directory, allow_dirty=True)
