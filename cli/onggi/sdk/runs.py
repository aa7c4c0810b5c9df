"""The SDK's runs. Each call takes a `Run`, its id or the start of its id."""

import builtins
from collections.abc import Generator, Mapping, Sequence
from datetime import datetime
from typing import Literal

from onggi.api.run_models import Event, Limits, Run, RunOptions, UsageRow
from onggi.sdk.arguments import checked_tags, existing_directory, listed
from onggi.sdk.connection import Connection
from onggi.sdk.files import AnyPath
from onggi.sdk.sandboxes import Command, argv_of
from onggi.workspaces import lookup
from onggi.workspaces.runs.tracking import tracked_runs


class Runs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._runs = tracked_runs(connection.api)

    def start(
        self,
        prompt: str,
        directory: AnyPath = ".",
        *,
        agent: str | None = None,
        command: Command = (),
        until: str | None = None,
        tokens: int | None = None,
        timeout: float | None = None,
        max_turns: int | None = None,
        yolo: bool = False,
        remove: bool = False,
        tags: Mapping[str, str] | None = None,
        into: str | None = None,
        template: str | None = None,
        git_repo: str | None = None,
        branch: str | None = None,
        allow_dirty: bool = False,
        include: Sequence[str] = (),
        force: bool = False,
        conversation: bool = False,
        secrets: Sequence[str] = (),
        secret_env: Mapping[str, Sequence[str]] | None = None,
        model_key_env: str | None = None,
        git_token_env: str | None = None,
        needs_model_key: bool = True,
        accept_policy: bool = False,
    ) -> Run:
        """Start a run, as `onggi run --detach` does. Naming a credential agrees to its use."""
        from onggi.conversations.selection import AgentOptions
        from onggi.workspaces.runs.start import start_run
        from onggi.workspaces.teleport.named_credentials import NamedCredentials
        from onggi.workspaces.teleport.request import Consent, Source

        here = existing_directory(directory)
        options = RunOptions(
            prompt,
            argv_of(command) if command else (),
            until,
            Limits(tokens, timeout, max_turns),
            yolo=yolo,
            remove=remove,
            tags=checked_tags(tags),
        )
        credentials = NamedCredentials(
            stored=listed(secrets),
            from_environment={name: listed(hosts) for name, hosts in (secret_env or {}).items()},
            model_key_variable=model_key_env,
            git_token_variable=git_token_env,
            model_key=needs_model_key,
        )
        with self._connection.working() as api:
            source = Source(
                here, into, template, git_repo, branch, allow_dirty, listed(include), force
            )
            agent_options = AgentOptions(agent, fresh=not conversation)
            return start_run(
                api, options, source, agent_options, credentials, Consent(accept_policy)
            )

    def get(self, run: Run | str) -> Run:
        return self._runs.get(_id(run))

    def list(
        self,
        *,
        workspace: str | None = None,
        tags: Mapping[str, str] | None = None,
        limit: int | None = None,
    ) -> builtins.list[Run]:
        """List the runs that have all of `tags`, newest first."""
        with self._connection.working() as api:
            workspace_id = None if workspace is None else lookup.find(api, workspace).id
            return self._runs.list(workspace_id=workspace_id, tags=tags, limit=limit)

    def log(self, run: Run | str, offset: int = 0) -> Generator[Event, None, None]:
        """Give the events so far, without waiting for more."""
        yield from self._runs.log(_id(run), offset)

    def follow(self, run: Run | str, offset: int = 0) -> Generator[Event, None, None]:
        """Give each event once, until the run ends. To stop following does not stop the run."""
        events = self._runs.follow(_id(run), offset)
        while True:
            # The block ends before each yield, so our reporter never covers the caller's code.
            with self._connection.working():
                event = next(events, None)
            if event is None:
                return
            yield event

    def wait(self, run: Run | str) -> Run:
        with self._connection.working():
            return self._runs.wait(_id(run))

    def patch(self, run: Run | str) -> bytes:
        """Give all that has changed since the run began, as a patch for `git apply`."""
        return b"".join(self.stream_patch(run))

    def stream_patch(self, run: Run | str) -> Generator[bytes, None, None]:
        yield from self._runs.patch(_id(run))

    def cancel(self, run: Run | str) -> Run:
        with self._connection.working():
            return self._runs.cancel(_id(run))

    def delete(self, run: Run | str) -> None:
        """Delete an ended run, with its log and its patch. Its workspace and its usage stay."""
        with self._connection.working():
            self._runs.delete(_id(run))

    def resume(
        self,
        run: Run | str,
        prompt: str | None = None,
        *,
        tokens: int | None = None,
        timeout: float | None = None,
        max_turns: int | None = None,
    ) -> Run:
        with self._connection.working():
            return self._runs.resume(_id(run), prompt, Limits(tokens, timeout, max_turns))

    def usage(
        self, by: Literal["user", "tag"] = "user", since: datetime | None = None
    ) -> builtins.list[UsageRow]:
        return self._runs.usage(by, since)


def _id(run: Run | str) -> str:
    return run if isinstance(run, str) else run.id
