"""Shows that a transfer is moving: a bar on a terminal, one plain line anywhere else."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

from onggi.ui.output import is_redirected, note, printable

# A shorter transfer needs no bar, and would only wait for its library to load.
_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


@contextlib.contextmanager
def transfer_progress(label: str, total_bytes: int | None) -> Iterator[Callable[[int], None]]:
    """Gives `advance(byte_count)`, which any thread may call."""
    if is_redirected() or not sys.stderr.isatty():
        from rich.filesize import decimal

        note(label if total_bytes is None else f"{label} ({decimal(total_bytes)})")
        yield lambda byte_count: None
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
        task = bar.add_task(printable(label), total=total_bytes)
        while not done.is_set():
            bar.advance(task, sum(counts.pop() for _ in range(len(counts))))
            bar.refresh()
            done.wait(_REDRAW_SECONDS)
