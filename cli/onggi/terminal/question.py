"""Decides which waiting connection the bar asks about, and when a key counts as the answer.

The program chooses when a question appears, and can print "Continue? y/n" at that moment. So the
answers are function keys, which ordinary typing never produces, and every other key still goes to
the program. An answer counts only once the question has stood in the bar, unchanged, for a moment.
No I/O happens here.
"""

from dataclasses import dataclass, field

from rich.cells import cell_len

ALLOW, ADD, REFUSE = "F7", "F8", "F9"
READING_SECONDS = 1.0
# When a question goes away unanswered, the user may be about to press its key. The next question
# waits this long, so that the key cannot answer it.
GAP_SECONDS = 3.0
_LEAST_LABELS = 3  # Three labels show who owns a name, even under a suffix like co.uk.


def wording(entry: str, cols: int, *, can_add: bool) -> tuple[str, str] | None:
    """Gives the question and its keys, or None if the bar is too narrow to identify the host.

    The keys are shortened first. Then whole labels are dropped from the left of the host. The right
    is always kept, since that is where `pkg.test.evil.example` differs from `pkg.test`.
    """
    forms = [
        (
            f"{ALLOW} for this workspace",
            f"{ADD} and add to kimchi_workspace.yaml",
            f"{REFUSE} refuse",
        ),
        (f"{ALLOW} allow", f"{ADD} allow and add to template", f"{REFUSE} refuse"),
        (f"{ALLOW} yes", f"{ADD} add", f"{REFUSE} no"),
    ]
    keys = [" · ".join(form if can_add else form[::2]) for form in forms]
    labels = [] if "/" in entry else entry.split(".")
    tails = ["…." + ".".join(labels[cut:]) for cut in range(1, len(labels) - _LEAST_LABELS + 1)]
    for shown, answers in [
        *((entry, each) for each in keys),
        *((tail, keys[-1]) for tail in tails),
    ]:
        if cell_len(f" Allow {shown}? {answers} ") <= cols:
            return f"Allow {shown}?", answers
    return None


@dataclass
class Prompt:
    entry: str | None = None
    _waiting: list[str] = field(default_factory=list)
    _answered: set[str] = field(default_factory=set)
    _shown_since: float | None = None
    _gap_until: float = 0.0

    def set_waiting(self, entries: list[str], now: float) -> None:
        """Takes the list of open questions. The one in the bar stays for as long as it is open."""
        self._waiting = entries
        self._answered.intersection_update(entries)
        if self.entry and self.entry not in entries:
            self.pause(now)

    def show(self, now: float) -> str | None:
        """Gives the entry to paint now."""
        if not self.entry and now >= self._gap_until:
            self.entry = next((each for each in self._waiting if each not in self._answered), None)
        if self.entry and self._shown_since is None:
            self._shown_since = now
        return self.entry

    def cover(self) -> None:
        """Restarts the reading time, because the user cannot see the question."""
        self._shown_since = None

    def is_armed(self, now: float) -> bool:
        return self._shown_since is not None and now >= self._shown_since + READING_SECONDS

    def wants_keys(self, now: float) -> bool:
        return bool(self._waiting) or now < self._gap_until

    def press(self, now: float) -> str | None:
        """Gives the entry that a key answers. A key that is held or hammered answers nothing."""
        entry = self.entry if self.is_armed(now) else None
        self._shown_since = None
        if entry:
            self._answered.add(entry)
            self.entry = None
        return entry

    def reopen(self, entry: str) -> None:
        self._answered.discard(entry)

    def pause(self, now: float) -> None:
        """Shows no question for a while."""
        self.entry, self._shown_since, self._gap_until = None, None, now + GAP_SECONDS

    def seconds_to_change(self, now: float) -> float | None:
        """Gives the time until the bar next looks different, if nothing else happens."""
        arming = 0.0 if self._shown_since is None else self._shown_since + READING_SECONDS
        due = max(arming, self._gap_until)
        return due - now if due > now else None
