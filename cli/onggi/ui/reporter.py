"""How code below the commands speaks to the user, without printing or prompting itself.

A front end hands over a `Reporter`: the command line's writes to stderr and asks on the terminal,
and the SDK's calls the program back and never asks. It is handed over for a block of work, as a
cancellation scope is, so the functions here find it without every call passing it along.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Protocol

from onggi.errors import ConsentError
from onggi.options import Option, Part, Spelling, as_flag, spell
from onggi.text import printable

WARNING = "warning: "

# Called with the number of bytes that have just moved. Any thread may call it.
Advance = Callable[[int], None]


class Reporter(Protocol):
    # Whether a child process, such as ssh, may use the terminal.
    owns_terminal: bool

    def spell(self, option: Option) -> str: ...
    def report(self, text: str) -> None: ...
    def progress(
        self, label: str, total_bytes: int | None
    ) -> contextlib.AbstractContextManager[Advance]: ...

    def is_interactive(self) -> bool:
        """The two questions below are asked only while this is true."""

    def confirm(self, question: str, default: bool) -> bool: ...
    def ask(self, question: str, default: str, *, hidden: bool) -> str: ...


class CallbackReporter:
    """Passes each message to a function. It draws nothing, and nobody answers its questions."""

    owns_terminal = False

    def __init__(self, callback: Callable[[str], None], spelling: Spelling = as_flag) -> None:
        self._callback, self._spelling = callback, spelling

    def spell(self, option: Option) -> str:
        return self._spelling(option)

    def report(self, text: str) -> None:
        self._callback(text)

    @contextlib.contextmanager
    def progress(self, label: str, total_bytes: int | None) -> Iterator[Advance]:
        from rich.filesize import decimal

        self.report(label if total_bytes is None else f"{label} ({decimal(total_bytes)})")
        yield lambda byte_count: None

    def is_interactive(self) -> bool:
        return False

    def confirm(self, question: str, default: bool) -> bool:
        raise ConsentError(question)

    def ask(self, question: str, default: str, *, hidden: bool) -> str:
        raise ConsentError(question)


def _log(text: str) -> None:
    import logging

    level = logging.WARNING if text.startswith(WARNING) else logging.INFO
    logging.getLogger("onggi").log(level, "%s", text)


_default: Reporter = CallbackReporter(_log)
_scoped: ContextVar[Reporter | None] = ContextVar("reporter", default=None)


def set_default(reporter: Reporter) -> None:
    """A program of ours calls this once as it starts. It holds for all of its threads."""
    global _default
    _default = reporter


@contextlib.contextmanager
def reporting_to(reporter: Reporter) -> Iterator[None]:
    token = _scoped.set(reporter)
    try:
        yield
    finally:
        _scoped.reset(token)


def current() -> Reporter:
    return _scoped.get() or _default


def note(*parts: Part) -> None:
    reporter = current()
    reporter.report("\n".join(map(printable, spell(parts, reporter.spell).split("\n"))))


def warn(*parts: Part) -> None:
    note(WARNING, *parts)


def transfer_progress(
    label: str, total_bytes: int | None
) -> contextlib.AbstractContextManager[Advance]:
    return current().progress(printable(label), total_bytes)


def interactive() -> bool:
    return current().is_interactive()


def confirm(
    question: str, *, yes: bool, default: bool = False, option: Option = Option.YES
) -> bool:
    """With nobody to ask, this raises an error that names `option` as the way to agree."""
    if yes:
        return True
    if not interactive():
        raise ConsentError(question, option)
    return current().confirm(printable(question), default)


def ask(question: str, default: str = "", *, hidden: bool = False) -> str:
    return current().ask(printable(question), default, hidden=hidden).strip()
