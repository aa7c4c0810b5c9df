"""Asks in the bar about connections that the egress policy does not list, and sends the answers.

The sidekick holds such connections for as long as a socket for questions is open. The viewer opens
one only for an owner who is not read-only.
"""

import asyncio
from collections.abc import Callable
from pathlib import Path

from onggi.connection.reconnect import Drop, Reconnector, connected
from onggi.errors import OnggiError, UnreachableError
from onggi.terminal.attachment import Attachment
from onggi.terminal.bar import question_bar
from onggi.terminal.keys import Key
from onggi.terminal.question import ADD, ALLOW, REFUSE, Prompt, wording
from onggi.workspaces.questions import ROUTE, entries_in
from onggi_common.protocol import CloseCode

_RETRY_SECONDS = 1
# GONE means that the workspace is gone, or that grants are off, which the operator may change.
_GONE_RETRY_SECONDS = 30
_LAST_ANSWER_SECONDS = 5


class Approvals:
    def __init__(
        self,
        attachment: Attachment,
        say: Callable[[str], None],
        repaint: Callable[[], None],
        ring: Callable[[], None],
    ) -> None:
        self._attachment = attachment
        self._say = say
        self._repaint = repaint
        self._ring = ring
        self._loop = asyncio.get_running_loop()
        self._prompt = Prompt()
        self._reconnector = Reconnector()
        self._directory: Path | None = None
        self._legible = False
        self._timer: asyncio.TimerHandle | None = None
        self._listening: asyncio.Task[None] | None = None
        self._answers: set[asyncio.Task[None]] = set()

    def start(self) -> None:
        if not self._attachment.read_only and self._attachment.workspace.role == "owner":
            self._listening = asyncio.create_task(self._listen())

    async def flush(self) -> None:
        """Gives a last answer a moment to arrive, before the viewer ends."""
        if self._answers:
            await asyncio.wait(self._answers, timeout=_LAST_ANSWER_SECONDS)

    def cover(self) -> None:
        self._prompt.cover()

    def bar(self, cols: int) -> str | None:
        """Gives the bar with the question in it, if there is one. Call this only to paint it."""
        now = self._loop.time()
        entry = self._prompt.show(now)
        words = wording(entry, cols, can_add=bool(self._directory)) if entry else None
        if words and not self._legible:
            self._prompt.cover()
            self._prompt.show(now)
        self._legible = bool(words)
        if self._timer:
            self._timer.cancel()
        if seconds := self._prompt.seconds_to_change(now):
            self._timer = self._loop.call_later(seconds, self._repaint)
        if not entry:
            return None
        text, keys = words or ("Widen the window to see which host asks.", f"{REFUSE} no")
        return question_bar(text, keys if self._prompt.is_armed(now) else "", cols)

    def takes(self, key: Key) -> bool:
        """Tells whether the key was meant for a question, and so must not reach the program."""
        now = self._loop.time()
        if key.name not in (ALLOW, ADD, REFUSE) or not self._prompt.wants_keys(now):
            return False
        offered = key.name == REFUSE or (self._legible and (key.name == ALLOW or self._directory))
        if key.pressed and offered and (entry := self._prompt.press(now)):
            self._answers.add(task := asyncio.create_task(self._answer(key.name, entry)))
            task.add_done_callback(self._answers.discard)
        return True

    async def _answer(self, key: str, entry: str) -> None:
        try:
            if key == REFUSE:
                await self._attachment.refuse(entry)
                self._say(f"refused {entry}")
            elif warning := await self._attachment.allow(entry):
                self._complain(f"still closed: {warning}")
            elif key == ADD and self._directory:
                await self._add(self._directory, entry)
            else:
                self._say(f"allowed {entry}")
        except OnggiError as error:
            self._prompt.reopen(entry)
            self._complain(str(error))

    async def _add(self, directory: Path, entry: str) -> None:
        try:
            await self._attachment.add_to_template(directory, entry)
            self._say(f"allowed {entry}, and added to kimchi_workspace.yaml")
        except (OnggiError, OSError) as error:
            self._complain(f"allowed, but not added: {error}")

    def _complain(self, text: str) -> None:
        self._prompt.pause(self._loop.time())  # Otherwise the next question would hide the message.
        self._say(text)

    async def _listen(self) -> None:
        await self._reconnector.run(self._receive, self._on_drop)

    async def _receive(self) -> None:
        await self._attachment.awake.wait()
        try:
            access = await self._attachment.access(renew=self._reconnector.needs_new_token)
            async with connected(access, ROUTE) as socket:
                while True:
                    entries = entries_in(await socket.recv())
                    # This waits for the first question, since it would delay the first paint.
                    if entries and not self._directory:
                        self._directory = await self._attachment.project_directory()
                    self._set_questions(entries)
                    self._reconnector.established = True
        except OnggiError as error:
            # No failure is final here, because the tab's own link reports it.
            raise UnreachableError(str(error)) from error

    async def _on_drop(self, drop: Drop) -> float:
        self._set_questions([])
        return _GONE_RETRY_SECONDS if drop.code == CloseCode.GONE else _RETRY_SECONDS

    def _set_questions(self, entries: list[str]) -> None:
        now = self._loop.time()
        if entries and not self._prompt.wants_keys(now):
            self._ring()
        self._prompt.set_waiting(entries, now)
        self._repaint()
