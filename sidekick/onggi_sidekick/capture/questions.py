"""Asks the workspace's owner about unlisted hosts, and holds their connections meanwhile.

Questions are asked only while the owner is attached. Nothing here lets a connection pass: a yes
arrives as a new policy, and the connection is then judged like any other. A question stays open
after its connections close, so a program cannot swap one question for another as the owner answers.
"""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from onggi_common.channel.framing import Message
from onggi_schema.egress_rules import RuleError, parse_rule
from onggi_sidekick.net.own_addresses import is_own
from onggi_sidekick.policy.decision import Reason, decide
from onggi_sidekick.policy.hosts import Address, as_entry
from onggi_sidekick.policy.stored import StoredPolicy
from onggi_sidekick.policy.synthetic_addresses import SYNTHETIC

HOLD_SECONDS = 45
MAX_HELD = 256
# The limit counts open questions, and those that ended without a yes in the last `RATE_SECONDS`.
MAX_QUESTIONS, RATE_SECONDS = 5, 120
# For this many seconds we do not ask about the host again, on any port.
QUIET_AFTER_REFUSAL, QUIET_AFTER_SILENCE = 600, 60

Destination = tuple[str | Address, int]


@dataclass
class _Question:
    destination: Destination
    expiry: asyncio.TimerHandle
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Questions:
    def __init__(self, policy: StoredPolicy, clock: Callable[[], float] = time.monotonic) -> None:
        self._policy = policy
        self._clock = clock
        self._questions: dict[str, _Question] = {}  # By policy entry, oldest first.
        self._watchers: set[asyncio.Event] = set()
        self._held = 0
        self._unanswered: deque[float] = deque(maxlen=MAX_QUESTIONS)
        self._quiet_until: dict[str | Address, float] = {}
        self._declined: set[str | Address] = set()  # The quiet hosts that the owner refused.
        self._granted: dict[asyncio.Task[object], Destination] = {}
        policy.listeners.append(self._follow_policy)

    async def hold(self, host: str | Address, port: int) -> bool:
        """Waits for the owner's answer, if they are asked. Returns True if they refused recently.

        If a grant admits the connection, the calling task is cancelled when that grant is revoked.
        """
        question = self._question_about(host, port) if self._watchers else None
        if question:
            self._held += 1
            try:
                await question.ended.wait()
            finally:
                self._held -= 1
        declined = host in self._declined and self._quiet_until[host] > self._clock()
        if not (declined or (self._policy.current and self._policy.current.grants)):
            return False
        reason = self._reason(host, port)
        if reason is Reason.GRANTED and (task := asyncio.current_task()):
            self._granted[task] = host, port
            task.add_done_callback(self._granted.pop)
        return declined and reason is Reason.NOT_LISTED

    @contextlib.contextmanager
    def watched(self) -> Iterator[asyncio.Event]:
        """Marks the owner as attached. Yields an event that is set when the questions change."""
        self._watchers.add(changed := asyncio.Event())
        try:
            yield changed
        finally:
            self._watchers.remove(changed)
            if not self._watchers:
                for entry in list(self._questions):
                    self._end(entry)

    def pending(self) -> list[Message]:
        return [{"entry": entry} for entry in self._questions]

    def decline(self, entry: str) -> None:
        if question := self._questions.get(entry):
            self._give_up(entry, QUIET_AFTER_REFUSAL)
            self._declined.add(question.destination[0])

    def _question_about(self, host: str | Address, port: int) -> _Question | None:
        if self._held >= MAX_HELD or self._reason(host, port) is not Reason.NOT_LISTED:
            return None
        if (entry := as_entry(host, port)) in self._questions:
            return self._questions[entry]
        now = self._clock()
        recent = sum(now - ended < RATE_SECONDS for ended in self._unanswered)
        if recent + len(self._questions) >= MAX_QUESTIONS or self._quiet_until.get(host, 0) > now:
            return None
        try:
            parse_rule(entry)
        except RuleError:
            return None  # A few names are valid in DNS but not in a grant.
        loop = asyncio.get_running_loop()
        expiry = loop.call_later(HOLD_SECONDS, self._give_up, entry, QUIET_AFTER_SILENCE)
        self._questions[entry] = question = _Question((host, port), expiry)
        self._tell_watchers()
        return question

    def _reason(self, host: str | Address, port: int) -> Reason | None:
        if self._policy.current and (isinstance(host, str) or host not in SYNTHETIC):
            # We are out of descriptors; dialling will report it.
            with contextlib.suppress(OSError):
                return decide(self._policy.current.at(time.time()), host, port, is_own)
        return None

    def _follow_policy(self) -> None:
        for entry, question in list(self._questions.items()):
            if self._reason(*question.destination) is not Reason.NOT_LISTED:
                self._end(entry)
        for task, destination in self._granted.items():
            if not ((reason := self._reason(*destination)) and reason.allowed):
                task.cancel()

    def _give_up(self, entry: str, quiet_seconds: float) -> None:
        now, (host, _) = self._clock(), self._questions[entry].destination
        self._unanswered.append(now)
        self._quiet_until = {each: end for each, end in self._quiet_until.items() if end > now}
        self._declined.intersection_update(self._quiet_until)
        self._quiet_until[host] = max(now + quiet_seconds, self._quiet_until.get(host, 0))
        self._end(entry)

    def _end(self, entry: str) -> None:
        question = self._questions.pop(entry)
        question.expiry.cancel()
        question.ended.set()
        self._tell_watchers()

    def _tell_watchers(self) -> None:
        for changed in self._watchers:
            changed.set()
