"""The routes of runs. Wherever a run is named, the start of its id will do."""

import builtins
import re
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any, Literal, TypeVar

from onggi import cancellation
from onggi.api.run_models import Batch, Event, Limits, Run, RunAgent, RunOptions, UsageRow, given
from onggi.connection.transport import Transport
from onggi.errors import UnreachableError, UsageError
from onggi.ui.reporter import note

_WAIT_SECONDS = 2  # It is short, so that a cancelled caller is not kept waiting.
_START_SECONDS = 900  # Starting or resuming a run may have to wake the workspace.
_OUTAGE_SECONDS = 300
_RETRY_SECONDS = 0.5
_PAGE = 100

_T = TypeVar("_T")


class Runs:
    def __init__(
        self, transport: Transport, on_removed: Callable[[str], None] = lambda workspace_id: None
    ) -> None:
        """`on_removed` is called whenever a reply says that a run's workspace was deleted."""
        self._transport, self._on_removed = transport, on_removed

    def start(self, workspace_id: str, options: RunOptions, cwd: str, agent: RunAgent) -> Run:
        """The workspace must already have all that the run needs."""
        body = {"workspace": workspace_id, "cwd": cwd} | options.to_request() | agent.to_request()
        # We choose the id, so a repeated request starts no second run.
        run_id = str(uuid.uuid4())
        return _with_retries(lambda: self._launch("PUT", run_id, "", body))

    def get(self, run: str) -> Run:
        return self._run("GET", run)

    def list(
        self,
        *,
        workspace_id: str | None = None,
        tags: Mapping[str, str] | None = None,
        limit: int | None = None,
    ) -> builtins.list[Run]:
        """Gives the runs that have all of `tags`, newest first."""
        wanted = given(workspace=workspace_id, tag=[f"{k}:{v}" for k, v in (tags or {}).items()])
        found: builtins.list[Run] = []
        cursor = ""
        while True:
            params = wanted | {"page.cursor": cursor, "page.limit": min(limit or _PAGE, _PAGE)}
            page = self._transport.request("GET", "/v1/runs", params=params)
            found += (self._parse(each) for each in page["items"])
            if not (cursor := page["nextPageCursor"]) or (limit and len(found) >= limit):
                return found[:limit]

    def events(self, run: str, offset: int = 0, *, wait: float = 0) -> Batch:
        """Gives some of the log from `offset`, after up to `wait` seconds' wait for an event."""
        params = {"offset": offset, "wait": wait}
        reply = self._transport.request("GET", _path(run, "/events"), params=params)
        events = [Event.from_reply(each) for each in reply["events"]]
        return Batch(events, reply["next"], self._parse(reply["run"]))

    def log(self, run: str, offset: int = 0) -> Iterator[Event]:
        """Gives the events from `offset` to where the log ends now."""
        batch = self.events(run, offset)
        end = batch.run.events
        yield from batch.events
        while batch.events and batch.next < end:
            batch = self.events(batch.run.id, batch.next)
            yield from batch.events

    def follow(self, run: str, offset: int = 0) -> Iterator[Event]:
        """Gives each event once, from `offset` until the run ends, even if the server restarts."""
        for batch in self._batches(run, offset):
            yield from batch.events

    def wait(self, run: str) -> Run:
        """Waits until the run has ended."""
        latest = _with_retries(lambda: self.get(run))
        if latest.status == "running":
            for batch in self._batches(latest.id, latest.events):
                latest = batch.run
        return latest

    def patch(self, run: str) -> Iterator[bytes]:
        """Streams all that has changed since the run began, as a patch for `git apply`."""
        return self._transport.download(_path(run, "/patch"))

    def cancel(self, run: str) -> Run:
        return self._run("POST", run, ":cancel")

    def delete(self, run: str) -> None:
        self._transport.request("DELETE", _path(self.get(run).id, ""))

    def resume(self, run: str, prompt: str | None, limits: Limits) -> Run:
        body = given(prompt=prompt) | limits.to_request()
        return self._launch("POST", run, ":resume", body)

    def usage(
        self, by: Literal["user", "tag"] = "user", since: datetime | None = None
    ) -> builtins.list[UsageRow]:
        params = given(by=by, since=since and since.astimezone().isoformat())
        reply = self._transport.request("GET", "/v1/usage", params=params)
        return [UsageRow.from_reply(each) for each in reply["items"]]

    def _batches(self, run: str, offset: int) -> Iterator[Batch]:
        said = ""

        def fetch() -> Batch:
            return self.events(run, offset, wait=_WAIT_SECONDS)

        while True:
            yield (batch := _with_retries(fetch))
            run, offset = batch.run.id, batch.next
            if batch.run.status != "running":
                if batch.caught_up or not batch.events:
                    return
            elif batch.run.note != said and (said := batch.run.note):
                note(said)

    def _launch(self, method: str, run: str, suffix: str, body: dict[str, Any]) -> Run:
        # This is not cancelled, so that a caller who cancels learns of the run and can end it.
        with cancellation.within(None):
            return self._run(method, run, suffix, json=body, timeout=_START_SECONDS)

    def _run(self, method: str, run: str, suffix: str = "", **options: Any) -> Run:
        return self._parse(self._transport.request(method, _path(run, suffix), **options))

    def _parse(self, reply: dict[str, Any]) -> Run:
        run = Run.from_reply(reply)
        if run.removed:
            self._on_removed(run.workspace)
        return run


def _path(run: str, suffix: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F-]{1,36}", run):
        raise UsageError(f"{run[:80]!r} is not a run's id or the start of one; see `onggi runs`")
    return f"/v1/runs/{run.lower()}{suffix}"


def _with_retries(call: Callable[[], _T]) -> _T:
    """Repeats a call for as long as a server may take to restart."""
    deadline = None
    while True:
        try:
            return call()
        except UnreachableError as error:
            if deadline is None:
                deadline = time.monotonic() + _OUTAGE_SECONDS
                note(f"Trying again: {error}")
            elif time.monotonic() > deadline:
                raise
            cancellation.sleep(_RETRY_SECONDS)
