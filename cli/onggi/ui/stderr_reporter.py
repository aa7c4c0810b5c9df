"""The command line's reporter: messages and progress go to stderr, and it asks on the terminal."""

import contextlib
import sys
import threading
from collections.abc import Iterator

from onggi.ui.reporter import Advance, CallbackReporter

# A shorter transfer needs no bar, and would only wait for the bar's library to load.
_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


class StderrReporter(CallbackReporter):
    owns_terminal = True

    def __init__(self) -> None:
        super().__init__(lambda text: print(text, file=sys.stderr, flush=True))

    def is_interactive(self) -> bool:
        return sys.stdin.isatty() and sys.stderr.isatty()

    def confirm(self, question: str, default: bool) -> bool:
        import typer

        return typer.confirm(question, default, err=True)

    def ask(self, question: str, default: str, *, hidden: bool) -> str:
        import typer

        return str(typer.prompt(question, default, show_default=False, hide_input=hidden, err=True))

    @contextlib.contextmanager
    def progress(self, label: str, total_bytes: int | None) -> Iterator[Advance]:
        """Draws a bar on a terminal, and writes one plain line anywhere else."""
        if not sys.stderr.isatty():
            with super().progress(label, total_bytes) as advance:
                yield advance
            return
        counts: list[int] = []
        done = threading.Event()
        drawing = threading.Thread(target=_draw, args=(label, total_bytes, counts, done))
        drawing.start()
        try:
            yield counts.append
        finally:
            done.set()
            drawing.join()


def _draw(label: str, total_bytes: int | None, counts: list[int], done: threading.Event) -> None:
    if done.wait(_QUIET_SECONDS):
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.FileSizeColumn() if total_bytes is None else progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(label, total=total_bytes)
        while not done.is_set():
            bar.advance(task, sum(counts.pop() for _ in range(len(counts))))
            bar.refresh()
            done.wait(_REDRAW_SECONDS)
