"""Shows that a transfer is moving: a bar on a terminal, one plain line anywhere else."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from onggi.output import is_redirected, note, printable


@contextlib.contextmanager
def transfer_progress(label: str, total_bytes: int | None) -> Iterator[Callable[[int], None]]:
    """Gives `advance(byte_count)`."""
    from rich.filesize import decimal

    if is_redirected() or not sys.stderr.isatty():
        note(label if total_bytes is None else f"{label} ({decimal(total_bytes)})")
        yield lambda byte_count: None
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
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(printable(label), total=total_bytes)
        yield lambda byte_count: bar.advance(task, byte_count)
