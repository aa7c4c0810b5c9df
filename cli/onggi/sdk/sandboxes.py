"""A workspace as a program holds it."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from onggi import cancellation
from onggi.api.models import Share, Snapshot, TrashedWorkspace, Workspace
from onggi.api.run_models import Limits, Run, RunAgent, RunOptions
from onggi.connection.ssh import Ssh, exec_script, quote
from onggi.errors import (
    ApiError,
    CommandError,
    CommandTimeoutError,
    OnggiError,
    UnreachableError,
    UsageError,
)
from onggi.sdk.connection import Connection
from onggi.sdk.files import AnyPath, Files, explained, resolved
from onggi.sdk.processes import Input, Process, Result
from onggi.text import listing
from onggi.ui.reporter import note, warn
from onggi.workspaces import descriptions, lifecycle, lookup, startup
from onggi.workspaces.share import stakes_of_use
from onggi_common.sandbox import SANDBOX_HOME

if TYPE_CHECKING:
    from onggi.transfer.pull.outcome import Report

Command = str | Sequence[str]


@dataclass(frozen=True)
class Origin:
    """The facts about a sandbox that only the call which made or filled it knows."""

    created: bool = False
    empty: bool = False  # it was made with none of the user's files
    cwd: str | None = None
    directory: Path | None = None
    agent: RunAgent = field(default_factory=RunAgent)
    held_back: Sequence[str] = ()


class Sandbox:
    """A workspace. Leaving its `with` block deletes it, if the call that gave it also made it.

    One that was made empty is destroyed. Any other goes to the trash, or stays if it has work that
    is stored nowhere else.
    """

    def __init__(self, connection: Connection, workspace: Workspace, origin: Origin) -> None:
        self.id, self.name = workspace.id, workspace.name
        self.cwd = origin.cwd or workspace.directory or SANDBOX_HOME
        self.created, self.held_back = origin.created, list(origin.held_back)
        self.files = Files(connection, self.id, self.cwd)
        self._connection, self._origin = connection, origin
        self._workspace = workspace  # Only its template is used, which never changes.
        self._kept = not origin.created

    def __repr__(self) -> str:
        return f"Sandbox({self.name!r}, id={self.id!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        with self._connection.working(), cancellation.within(None):
            try:
                self._release()
            except OnggiError as error:
                if not failure:
                    raise
                warn(f"{error}; `onggi delete {self.id[:8]}` removes the workspace")

    def keep(self) -> None:
        """Let it outlive its `with` block."""
        self._kept = True

    def info(self) -> Workspace:
        with self._connection.working() as api:
            return lookup.find(api, self.id)

    def exec(
        self,
        command: Command,
        *,
        stdin: Input = b"",
        cwd: AnyPath = ".",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        check: bool = False,
        on_stdout: Callable[[bytes], object] | None = None,
        on_stderr: Callable[[bytes], object] | None = None,
    ) -> Result:
        """Run a bash script, or a program with its arguments. A callback takes its stream."""
        stdout, stderr = bytearray(), bytearray()
        sinks = {"stdout": on_stdout or stdout.extend, "stderr": on_stderr or stderr.extend}
        with self.spawn(command, stdin=stdin, cwd=cwd, env=env, timeout=timeout) as process:
            try:
                for chunk in process:
                    sinks[chunk.stream](chunk.data)
            except UnreachableError as error:
                raise explained(error, bytes(stderr)) from None
            except CommandTimeoutError as error:
                error.stdout, error.stderr = bytes(stdout), bytes(stderr)
                raise
            result = Result(process.wait(), bytes(stdout), bytes(stderr))
        if check and not result.ok:
            raise CommandError("the command", result.exit_code, result.stdout, result.stderr)
        return result

    def spawn(
        self,
        command: Command,
        *,
        stdin: Input | None = None,
        cwd: AnyPath = ".",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Process:
        """Start a command. Without `stdin`, its input stays open for `write`."""
        script = (
            f"cd -- {quote(resolved(self.cwd, cwd))} || exit 126; {exec_script(argv_of(command))}"
        )
        with self._connection.working() as api:
            if startup.sections_of(self._workspace):
                timeout = self._await_startup(timeout)
            ssh = Ssh(api.access(self.id))
        return Process(ssh, script, stdin=stdin, env=env, timeout=timeout)

    def _await_startup(self, timeout: float | None) -> float | None:
        """Gives what is left of the timeout."""
        until = math.inf if timeout is None else time.monotonic() + timeout
        startup.wait_or_warn(self._connection.api, self._workspace, until)
        if (left := until - time.monotonic()) <= 0:
            raise CommandTimeoutError(
                f"the template's start-up outlasted the timeout of {timeout:g} s, so nothing ran"
            )
        return None if timeout is None else left

    def run(
        self,
        prompt: str,
        *,
        command: Command = (),
        until: str | None = None,
        tokens: int | None = None,
        timeout: float | None = None,
        max_turns: int | None = None,
        yolo: bool = False,
        tags: Mapping[str, str] | None = None,
    ) -> Run:
        """Set the agent that was teleported here, or `command`, working on a prompt."""
        agent = self._origin.agent
        if command:
            agent = RunAgent(model_hosts=agent.model_hosts)
        elif not agent.name:
            raise UsageError("a run needs a `command`, or a sandbox from teleport(agent=...)")
        limits, argv = Limits(tokens, timeout, max_turns), argv_of(command) if command else ()
        options = RunOptions(prompt, argv, until, limits, yolo=yolo, tags=tags or {})
        with self._connection.working() as api:
            return api.runs.start(self.id, options, self.cwd, agent)

    def pull(
        self,
        directory: AnyPath | None = None,
        *,
        on_merged: "Callable[[Report], None] | None" = None,
    ) -> "Report":
        """Merge its work into `directory`, by default the project's. See the report's conflicts."""
        from onggi.workspaces.pull import pull

        here = directory or self._origin.directory
        with self._connection.working() as api:
            return pull(api, self.info(), Path(here).resolve() if here else None, on_merged)

    def allow_egress(self, entry: str) -> None:
        """Open a host, as `onggi egress allow` does."""
        with self._connection.working() as api:
            if warning := api.allow_egress(self.id, entry):
                warn(warning)

    def hibernate(self, *, archive: bool = False, wait: bool = True) -> Workspace:
        """Stop it and whatever runs in it. Its files stay, and any use wakes it."""
        return self._connection.api.hibernate(self.id, archive=archive, wait=wait)

    def wake(self, *, wait: bool = True) -> Workspace:
        """Start it, and try again whatever failed of its `install`, `services` and `setup`."""
        with self._connection.working() as api:
            workspace = api.wake(self.id, note, wait=wait)
            if wait:
                startup.complete(api, workspace)
            elif workspace.status == "ready":
                startup.start(api, workspace)
            return workspace

    def snapshot(self, name: str | None = None, *, wait: bool = True) -> Snapshot:
        """Store its files, conversations and tabs. The snapshot outlives it."""
        from onggi.workspaces import snapshots

        with self._connection.working() as api:
            return snapshots.take(api, self.info(), name, wait=wait)

    def fork(self, name: str | None = None) -> "Sandbox":
        """Make an independent copy of the workspace as it is now."""
        from onggi.workspaces.fork import fork

        with self._connection.working() as api:
            workspace = fork(api, self.info(), name)
        origin = replace(self._origin, created=True, empty=False)
        return Sandbox(self._connection, workspace, origin)

    def shares(self) -> list[Share]:
        return self._connection.api.shares(self.id)

    def share(self, user: str, *, read_only: bool) -> None:
        """Let a teammate watch it, or use it, and so act through your credentials in it."""
        with self._connection.working() as api:
            if not read_only:
                warn(stakes_of_use(api, self.info(), user))
            api.share(self.id, user, read_only=read_only)

    def unshare(self, user: str) -> None:
        """Take a teammate's access away, and end their open connections."""
        self._connection.api.unshare(self.id, user)

    def transfer(self, user: str) -> None:
        """Make a teammate its owner. Your secrets stop working in it, and you lose access."""
        with self._connection.working() as api:
            lifecycle.hand_over(api, self.id, user)
        self._kept = True

    def delete(self, *, purge: bool = False) -> TrashedWorkspace | None:
        """Move it to the trash, whoever made it and whatever runs in it. `purge` destroys it."""
        with self._connection.working() as api:
            trashed = lifecycle.delete(api, self.id, purge=purge)
        self._kept = True
        return trashed

    def _release(self) -> None:
        if self._kept:
            return
        api = self._connection.api
        try:
            workspace = self.info()
            # A tree may have been sent into one that was made empty.
            has_project = workspace.directory != SANDBOX_HOME or lookup.has_tree(self.id)
            if reason := self._running() or (has_project and self._unsaved(workspace)):
                remedy = f"`onggi delete {self.id[:8]}` removes it."
                warn(f"{self.name} was kept, as {reason}\n{remedy}")
                return
            purge = self._origin.empty and not has_project
            trashed = lifecycle.delete(api, self.id, purge=purge, disposable=True)
        except ApiError as error:
            if error.status != 404:
                raise
        else:
            note(descriptions.deletion(self.name, trashed))
        self._kept = True

    def _running(self) -> str:
        runs = self._connection.api.runs.list(workspace_id=self.id)
        running = (each.id[:8] for each in runs if each.status == "running")
        return next((f"run {each} is still going." for each in running), "")

    def _unsaved(self, workspace: Workspace) -> str:
        from onggi.workspaces.unpulled import only_there

        remedy = f"`onggi pull {self.id[:8]}` brings its work home."
        try:
            lines = only_there(self._connection.api, workspace)
        except (OnggiError, OSError) as error:
            return f"it could not be checked for work that is only there: {error}\n{remedy}"
        return f"this is stored nowhere else:\n{listing(lines)}\n{remedy}" if lines else ""


def argv_of(command: Command) -> list[str]:
    if not command:
        raise UsageError("the command is empty")
    return ["/bin/bash", "-c", "--", command] if isinstance(command, str) else list(command)
