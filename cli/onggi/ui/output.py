"""All that commands print. Data goes to stdout, everything else to stderr, and always as text."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar

from onggi.errors import ConsentError

WARNING = "warning: "

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


@contextlib.contextmanager
def redirected(listener: Callable[[str], None]) -> Iterator[None]:
    """For a library's calls: notes go to `listener`, and nothing is asked or drawn."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def is_redirected() -> bool:
    return _listener.get() is not None


def printable(text: str) -> str:
    """One line with no control character, so that a name cannot act as a terminal escape."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def note(text: str) -> None:
    text = "\n".join(map(printable, text.split("\n")))
    if listener := _listener.get():
        listener(text)
    else:
        print(text, file=sys.stderr, flush=True)


def warn(text: str) -> None:
    note(WARNING + text)


def listing(names: Sequence[str], most: int = 20) -> str:
    """Indented lines that name the first few, for use inside a note or an error."""
    lines = [f"  {printable(name)}" for name in names[:most]]
    if len(names) > most:
        lines.append(f"  and {len(names) - most} more")
    return "\n".join(lines)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.cells import cell_len, set_cell_size

    # Not rich's Table: it would cut or wrap ids to fit, also in a pipe.
    lines = [[printable(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(set_cell_size, line, widths)).rstrip())


def interactive() -> bool:
    return not is_redirected() and sys.stdin.isatty() and sys.stderr.isatty()


def confirm(question: str, *, yes: bool, default: bool = False) -> bool:
    if yes:
        return True
    if not interactive():
        raise ConsentError(question, "There is no terminal to ask on: pass --yes to agree.")
    import typer

    return typer.confirm(printable(question), default, err=True)
