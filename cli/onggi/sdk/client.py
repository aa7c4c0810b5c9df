"""Where a program starts: it makes and finds sandboxes."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from onggi import cancellation
from onggi.api import client
from onggi.api.models import Snapshot, TrashedWorkspace, Workspace
from onggi.errors import CommandError, OnggiError, UsageError, refuse_empty
from onggi.options import Option
from onggi.sdk.arguments import checked_tags, existing_directory, listed
from onggi.sdk.connection import Connection, log_progress
from onggi.sdk.files import AnyPath
from onggi.sdk.runs import Runs
from onggi.sdk.sandboxes import Origin, Sandbox
from onggi.sdk.snapshots import Snapshots
from onggi.state.servers import Server, environment_key, server_url
from onggi.ui.reporter import note, warn
from onggi.workspaces.creation import created
from onggi.workspaces.setup import setup_command

# Through a file, as a server that setup leaves running would hold a pipe open for ever.
_LOGGED = 'log=$(mktemp); "$@" >"$log" 2>&1; s=$?; tail -c 65536 "$log"; rm "$log"; exit $s'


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
        """By default the CLI's server. `interactive` prints and asks as the CLI does."""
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
        return self.api.workspaces()

    def open(self, reference: str | None = None) -> Sandbox:
        """By name, id or the start of one; without, this directory's last. It wakes when used."""
        return Sandbox(self._connection, self.api.find(reference), Origin())

    def trash(self) -> list[TrashedWorkspace]:
        """Your deleted workspaces, newest first."""
        return self.api.trash.listed()

    def restore(self, reference: str) -> Sandbox:
        """Bring one back from the trash. It wakes when used, and has no secrets or shares."""
        workspace = self.api.restore(self.api.trash.find(reference).id)
        return Sandbox(self._connection, workspace, Origin())

    def purge(self, reference: str) -> None:
        """Destroy one that is in the trash, with its runs' logs and patches."""
        self.api.delete(self.api.trash.find(reference).id, purge=True)

    def create(
        self,
        name: str = "sandbox",
        *,
        spec: Mapping[str, Any] | None = None,
        template: str | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> Sandbox:
        """An empty one, ready and set up. `spec` is what a kimchi_workspace.yaml would hold."""
        refuse_empty(Option.TEMPLATE, template)
        options: dict[str, Any] = {"spec": spec and dict(spec), "template_name": template}
        with (
            self._connection.working() as api,
            created(api, name, tags=checked_tags(tags) or None, **options) as workspace,
        ):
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
        """A copy of a workspace or a snapshot, here or on a server that `onggi login` saved."""
        from onggi.workspaces import fork as forking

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
            found = forking.find_source(api, source if isinstance(source, str) else source.id)
            if to is None:
                workspace = forking.fork(api, found, name, wait=wait)
            else:
                workspace = forking.fork_to(api, found, home.api, name)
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
        from onggi.conversations.selection import Wish, choose
        from onggi.workspaces.runs.credentials import Credentials
        from onggi.workspaces.teleport import consent as clearance
        from onggi.workspaces.teleport import delivery as teleporting
        from onggi.workspaces.teleport import plan

        here = existing_directory(directory)
        with self._connection.working():  # so that a refusal names arguments, and not flags
            clone = plan.checked_clone(git_repo, branch, template, into)
        consent = clearance.Consent(accept_policy, git_token, model_key)
        with self._connection.working() as api, plan.locked(here, clone):
            departure = plan.prepare(
                here, clone=clone, allow_dirty=allow_dirty, force=force, includes=listed(include)
            )
            departure = dataclasses.replace(
                departure, template_name=template, tags=checked_tags(tags)
            )
            wish = Wish(agent, fresh=not conversation)
            choice = (
                choose(wish, here, cloning=bool(clone))
                if agent is not None or conversation
                else None
            )
            used = None if into is None else api.find(into)
            if named := listed(secrets):
                Credentials(named).stored_secrets(api)  # a missing one fails before a workspace
            departure = clearance.clear(
                api, departure, here, choice, into=used, yes=consent, named=named
            )
            with teleporting.deliver(api, departure, into=used, remember=False) as delivery:
                launch, passenger = delivery.launch, {}
                if choice and launch.agent:
                    passenger = {
                        "agent": launch.agent,
                        "description": choice.description,
                        "conversation": launch.conversation,
                        "model_hosts": launch.model_hosts,
                    }
                origin = Origin(
                    delivery.new,
                    cwd=delivery.cwd,
                    directory=here,
                    agent=passenger,
                    held_back=departure.held_back,
                )
                sandbox = Sandbox(self._connection, delivery.workspace, origin)
        return _set_up(self._connection, sandbox, delivery.workspace, delivery.setup_directory)


def _set_up(connection: Connection, sandbox: Sandbox, workspace: Workspace, cwd: str) -> Sandbox:
    """Nobody else has this sandbox yet, so one whose setup does not finish is destroyed."""
    if not (sandbox.created and (commands := workspace.spec.get("setup"))):
        return sandbox
    with connection.working(), contextlib.ExitStack() as unfinished:
        unfinished.callback(_discard, sandbox)
        note("Running the template's setup…")
        logged = ["/bin/sh", "-c", _LOGGED, "sh", *setup_command(commands)]
        if not (result := sandbox.exec(logged, cwd=cwd)).ok:
            raise CommandError(
                "the template's setup", result.exit_code, result.stdout, result.stderr
            )
        unfinished.pop_all()
    return sandbox


def _discard(sandbox: Sandbox) -> None:
    try:
        with cancellation.within(None):
            sandbox.delete(purge=True)
    except OnggiError as error:
        warn(f"{error}; `onggi delete {sandbox.id[:8]}` removes the workspace")
