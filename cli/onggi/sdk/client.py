"""The SDK's entry point, which makes and finds sandboxes."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from onggi import cancellation
from onggi.api import client
from onggi.api.models import Snapshot, TrashedWorkspace, Workspace
from onggi.errors import OnggiError, UsageError, refuse_empty
from onggi.options import Option
from onggi.sdk.arguments import checked_tags, existing_directory, listed
from onggi.sdk.connection import Connection, log_progress
from onggi.sdk.files import AnyPath
from onggi.sdk.runs import Runs
from onggi.sdk.sandboxes import Origin, Sandbox
from onggi.sdk.snapshots import Snapshots
from onggi.state.servers import Server, environment_key, server_url
from onggi.ui.reporter import warn
from onggi.workspaces import lifecycle, lookup, startup
from onggi.workspaces.trash import Trash


class Client:
    """It never asks, prints or exits, and threads may share it. Closing it deletes nothing."""

    def __init__(
        self,
        endpoint: str | None = None,
        api_key: str | None = None,
        *,
        on_progress: Callable[[str], None] = log_progress,
        interactive: bool = False,
    ) -> None:
        """It uses the CLI's server by default. `interactive` prints and asks as the CLI does."""
        if api_key is not None and endpoint is None:
            raise UsageError("give the `endpoint` that this key is for")
        key = environment_key() if api_key is None else api_key.strip()
        self.api = client.Client(None if endpoint is None else Server(server_url(endpoint), key))
        self._connection = Connection(self.api, None if interactive else on_progress)
        self.runs = Runs(self._connection)
        self.snapshots = Snapshots(self._connection)
        self._other_servers = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._other_servers.close()
        self.api.close()

    def workspaces(self) -> list[Workspace]:
        with self._connection.working() as api:
            return api.workspaces()

    def open(self, reference: str | None = None) -> Sandbox:
        """Find a workspace by name or id, or else this directory's last. It wakes when used."""
        with self._connection.working() as api:
            return Sandbox(self._connection, lookup.find(api, reference), Origin())

    def trash(self) -> list[TrashedWorkspace]:
        """List your deleted workspaces, newest first."""
        with self._connection.working() as api:
            return Trash(api).listed()

    def restore(self, reference: str) -> Sandbox:
        """Bring a workspace back from the trash. It wakes when used, with no secrets or shares."""
        with self._connection.working() as api:
            workspace = lifecycle.restore(api, Trash(api).find(reference).id)
        return Sandbox(self._connection, workspace, Origin())

    def purge(self, reference: str) -> None:
        """Destroy a workspace that is in the trash, with its runs' logs and patches."""
        with self._connection.working() as api:
            lifecycle.delete(api, Trash(api).find(reference).id, purge=True)

    def create(
        self,
        name: str = "sandbox",
        *,
        spec: Mapping[str, Any] | None = None,
        template: str | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> Sandbox:
        """Make an empty sandbox and run its setup. `spec` is a kimchi_workspace.yaml as a dict."""
        options: dict[str, Any] = {"spec": spec and dict(spec), "template_name": template}
        with self._connection.working() as api:
            refuse_empty(Option.TEMPLATE, template)
            with lifecycle.created(
                api, name, tags=checked_tags(tags) or None, **options
            ) as workspace:
                sandbox = Sandbox(self._connection, workspace, Origin(created=True, empty=True))
        return _set_up(self._connection, sandbox, workspace, sandbox.cwd)

    def fork(
        self,
        source: str | Workspace | Snapshot,
        name: str | None = None,
        *,
        to: str | None = None,
        wait: bool = True,
    ) -> Sandbox:
        """Copy a workspace or a snapshot, here or `to` a server that `onggi login` saved."""
        from onggi.workspaces.fork import find_source, fork, fork_to

        home = self._connection
        if to is not None:
            if not wait:
                raise UsageError(
                    "a fork to another server passes through here, so it cannot detach"
                )
            other = client.Client(saved=to)
            self._other_servers.callback(other.close)
            home = dataclasses.replace(home, api=other)
        with self._connection.working() as api:
            found = find_source(api, source if isinstance(source, str) else source.id)
            if to is None:
                workspace = fork(api, found, name, wait=wait)
            else:
                workspace = fork_to(api, found, home.api, name)
        return Sandbox(home, workspace, Origin(created=True))

    def teleport(
        self,
        directory: AnyPath = ".",
        *,
        into: str | None = None,
        template: str | None = None,
        git_repo: str | None = None,
        branch: str | None = None,
        allow_dirty: bool = False,
        include: Sequence[str] = (),
        force: bool = False,
        tags: Mapping[str, str] | None = None,
        agent: str | None = None,
        conversation: bool = False,
        git_token: bool = False,
        model_key: bool = False,
        secrets: Sequence[str] = (),
        accept_policy: bool = False,
    ) -> Sandbox:
        """Send a tree, or clone `git_repo`, to a new workspace or to `into`. No session starts."""
        from onggi.conversations.selection import AgentOptions, SelectedAgent, select_agent
        from onggi.workspaces.teleport.named_credentials import NamedCredentials
        from onggi.workspaces.teleport.operation import teleport
        from onggi.workspaces.teleport.request import Consent, Source, TeleportRequest

        here = existing_directory(directory)

        def selected() -> SelectedAgent | None:
            if agent is None and not conversation:
                return None
            options = AgentOptions(agent, fresh=not conversation)
            return select_agent(options, here, cloning=bool(git_repo))

        with self._connection.working() as api:
            request = TeleportRequest(
                Source(here, into, template, git_repo, branch, allow_dirty, listed(include), force),
                Consent(accept_policy, git_token, model_key),
                NamedCredentials(stored=listed(secrets)),
                checked_tags(tags),
                select_agent=selected,
                remember=False,
            )
            with teleport(api, request) as delivery:
                origin = Origin(
                    delivery.new,
                    cwd=delivery.cwd,
                    directory=here,
                    agent=delivery.run_agent(),
                    held_back=delivery.held_back,
                )
                sandbox = Sandbox(self._connection, delivery.workspace, origin)
        return _set_up(self._connection, sandbox, delivery.workspace, delivery.plan.setup_directory)


def _set_up(connection: Connection, sandbox: Sandbox, workspace: Workspace, cwd: str) -> Sandbox:
    """Nobody else has this sandbox yet, so it is destroyed if its start-up does not finish."""
    if not sandbox.created:
        return sandbox
    with connection.working() as api, contextlib.ExitStack() as unfinished:
        unfinished.callback(_discard, sandbox)
        try:
            startup.complete(api, workspace, cwd)
        except startup.StartupError as error:
            raise error.as_command_error() from None
        unfinished.pop_all()
    return sandbox


def _discard(sandbox: Sandbox) -> None:
    try:
        with cancellation.within(None):
            sandbox.delete(purge=True)
    except OnggiError as error:
        warn(f"{error}; `onggi delete {sandbox.id[:8]}` removes the workspace")
