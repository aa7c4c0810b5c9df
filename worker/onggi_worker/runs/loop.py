"""The runner: it takes turns until the run ends, then ends its processes and saves its patch.

If the run has a check, it completes only when that check passes. Limits count from the latest start
or resume.
"""

import contextlib
import errno
import json
import math
import os
import shlex
import time
from collections.abc import Iterable
from pathlib import Path

from onggi_common.agents.events import Reader
from onggi_common.agents.interface import AgentError
from onggi_common.channel.framing import Message
from onggi_worker.git import authors
from onggi_worker.runs import processes
from onggi_worker.runs.changes import Changes
from onggi_worker.runs.folder import Folder
from onggi_worker.runs.originals import Originals
from onggi_worker.runs.output_parser import Excerpt, OutputParser
from onggi_worker.runs.plumbing import ChangesError
from onggi_worker.runs.turns import AgentTurns, CommandTurns, feedback_on
from onggi_worker.startup import plan, progress
from onggi_worker.system.environment import user_environment

_MOST_NAMED = 10
_FAILURE_CHARACTERS, _STARTUP_POLL_SECONDS = 2000, 0.1
PATIENCE = 3  # The run pauses after this many turns in a row fail, or change nothing.

Ending = tuple[str, str | None]  # A status, and its reason.


class Runner:
    def __init__(self, folder: Folder) -> None:
        self.interruption: Ending | None = None  # A signal handler sets this.
        self._folder, self._options, self._state = folder, folder.options(), folder.state()
        self._cwd = Path(self._options.cwd).resolve()
        self._changes, self._originals = Changes(folder.path), Originals(folder.path)
        self._caveat: str | None = None  # The reason to give with `complete`, if any.
        self._deadline = time.monotonic() + (self._options.timeout_seconds or math.inf)
        self._token_limit = self._state.tokens + (self._options.tokens or math.inf)

    def run(self) -> None:
        try:
            ending = self._await_startup() or self._begin()
        except (AgentError, ChangesError) as error:
            ending = "failed", str(error)
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            advice = "the workspace's disk is full; free some space, then resume the run"
            ending = "failed", advice if full else str(error)
        finally:
            processes.end_descendants()
        with contextlib.suppress(OSError):
            self._originals.leave()
        self._keep_patch()
        self._folder.end(self._state, *ending)

    def _await_startup(self) -> Ending | None:
        """A run that is resumed, or started through the API, may come before a service is ready."""
        said = ""
        while not (now := progress.overall(plan.load().tabs)).is_over:
            if now.state == "failed":
                self._log({"type": "error", "text": now.output[-_FAILURE_CHARACTERS:]})
                return "failed", f"{now.message}; mend that, run `onggi wake`, and resume the run"
            if now.message not in ("", said):
                self._log({"type": "notice", "text": (said := now.message)})
            if ending := self._must_stop():
                return ending
            time.sleep(_STARTUP_POLL_SECONDS)
        return None

    def _begin(self) -> Ending:
        options, state = self._options, self._state
        self._cwd.mkdir(parents=True, exist_ok=True)
        self._changes.begin(self._cwd)
        if options.until:
            self._originals.take(options.until, self._cwd)
        command = options.command
        turns = CommandTurns(options, command) if command else AgentTurns(options, state)
        # The project may have changed while the run was stopped, so check before taking a turn.
        if options.until and state.turns and not options.follow_up:
            feedback = self._check(options.until)
            return self._take_turns(turns, feedback) if feedback else ("complete", self._caveat)
        return self._take_turns(turns, None)

    def _take_turns(self, turns: AgentTurns | CommandTurns, feedback: str | None) -> Ending:
        options, errors, idle = self._options, 0, 0
        for _ in range(options.max_turns):
            if ending := self._must_stop():
                return ending
            before = self._fingerprint()
            error = self._turn(turns, feedback)
            if ending := self._must_stop():
                return ending
            if not options.until:
                return ("failed", error) if error else ("complete", self._caveat)
            errors = errors + 1 if error else 0
            idle = idle + 1 if self._fingerprint() == before else 0
            if not (feedback := self._check(options.until)):
                return "complete", self._caveat
            if ending := self._must_stop():
                return ending
            if errors == PATIENCE:
                return "paused", f"{PATIENCE} turns in a row failed; the last: {error}"
            if idle == PATIENCE:
                return "paused", f"{PATIENCE} turns in a row changed nothing"
        return "budget_limited", _reached(options.max_turns, "turn")

    def _must_stop(self) -> Ending | None:
        if self.interruption:
            return self.interruption
        if self._state.tokens >= self._token_limit:
            return "budget_limited", _reached(self._options.tokens or 0, "token")
        if time.monotonic() >= self._deadline:
            return "budget_limited", f"reached the timeout of {self._options.timeout_seconds:g} s"
        return None

    def _fingerprint(self) -> object:
        if self._options.until:
            # A snapshot can fail while a file is being written. That counts as a change.
            with contextlib.suppress(ChangesError):
                return self._changes.fingerprint()
        return object()

    def _turn(self, turns: AgentTurns | CommandTurns, feedback: str | None) -> str | None:
        """Takes one turn. Returns what went wrong, or None."""
        state = self._state
        prompt, headless, environment = turns.prepare(feedback)
        state.turns, state.exit_code = state.turns + 1, None
        self._folder.save(state)
        self._log({"type": "turn_started", "prompt": prompt})
        reader, parser, earlier = headless.reader, OutputParser(headless.reader), state.tokens

        def record(events: Iterable[Message]) -> None:
            for event in events:
                self._log(event)
            if reader:
                self._note(earlier + reader.tokens, reader.conversation or state.conversation)

        try:
            state.exit_code = processes.execute(
                headless.argv,
                self._cwd,
                environment | self._run_variables(),
                headless.stdin,
                lambda stream, chunk: record(parser.feed(stream, chunk)),
                self._must_stop,
            )
        except OSError as error:
            if error.filename != headless.argv[0]:
                raise
            self._log({"type": "turn_ended", "ok": False})
            cause = "command not found" if error.errno == errno.ENOENT else error.strerror
            raise AgentError(f"cannot run {headless.argv[0]!r}: {cause}") from error
        record(parser.finish())
        turns.conclude()
        self._folder.save(state)
        fault = _fault(state.exit_code, reader, parser.last_error_line())
        if fault and not (reader and reader.error) and not self._must_stop():
            self._log({"type": "error", "text": fault})
        self._log({"type": "turn_ended", "ok": not fault})
        return fault

    def _note(self, tokens: int, conversation: str | None) -> None:
        state, spent = self._state, tokens != self._state.tokens
        if spent or conversation != state.conversation:
            state.tokens, state.conversation = tokens, conversation
            self._folder.save(state)
        if spent:
            self._log({"type": "usage", "tokens": tokens})

    def _check(self, check: str) -> str | None:
        """Runs the check. Returns None if it passes, and otherwise the feedback for the agent."""
        excerpt, environment = Excerpt(), user_environment() | self._run_variables()
        argv = ["/bin/bash", "-c", f"exec 2>&1; {check}"]
        stopped: list[Ending] = []

        def must_stop() -> bool:
            stopped.extend(filter(None, [self._must_stop()]))
            return bool(stopped)

        with self._originals.in_place() as changed:
            self._caveat = None
            if names := ", ".join(os.path.relpath(each, self._cwd) for each in changed):
                self._caveat = f"the run has changed {names}; the check used the original"
                self._log({"type": "notice", "text": self._caveat})
            code = processes.execute(argv, self._cwd, environment, "", excerpt.feed, must_stop)
        # A check that we stopped may still exit 0.
        passed, output = not code and not stopped, excerpt.text()
        self._log({"type": "check", "passed": passed, "exitCode": code, "output": output})
        if changed and code and not stopped:
            example = shlex.quote(os.path.relpath(next(iter(changed)), self._cwd))
            advice = (
                f"if the agent is meant to change {names}, start a run whose check names it "
                f'through a variable: f={example}; … "$f"'
            )
            self._log({"type": "notice", "text": advice})
        return None if passed else feedback_on(check, code, output, names)

    def _run_variables(self) -> dict[str, str]:
        variables = {processes.MARK: self._folder.id, "ONGGI_TURN": str(self._state.turns)}
        return variables | authors.variables(self._options.guest)

    def _log(self, event: Message) -> None:
        self._folder.log.append(self._state.turns, event)

    def _keep_patch(self) -> None:
        """Saves the patch. If this fails, the worker retries on request, and reports the error."""
        draft = self._folder.patch.with_suffix(".new")
        try:
            with draft.open("wb") as file:
                lacks = self._changes.write_patch(file)
            self._folder.lacks.write_text(json.dumps(lacks))
            draft.replace(self._folder.patch)
            if folders := self._changes.left_out:
                names = ", ".join(folders[:_MOST_NAMED]) + ", …" * (len(folders) > _MOST_NAMED)
                text = f"the patch leaves out what a tool can make again: {names}"
                self._log({"type": "notice", "text": text})
        except (ChangesError, OSError):
            draft.unlink(missing_ok=True)


def _reached(limit: int, noun: str) -> str:
    return f"reached the limit of {limit} {noun}{'s' * (limit != 1)}"


def _fault(code: int, reader: Reader | None, error_line: str) -> str | None:
    if reader and reader.error:
        return reader.error
    who = "the agent" if reader else "the command"
    if code:
        how = f"was killed by signal {code - 128}" if 128 < code < 160 else f"exited with {code}"
        return f"{who} {how}: {error_line}" if error_line else f"{who} {how}"
    if reader and not reader.finished:
        return f"the agent left before the end of its turn. {error_line}".strip()
    if reader and 0 < reader.commands <= reader.blocked:
        return "every command that the agent tried was refused or died; see the log"
    return None
