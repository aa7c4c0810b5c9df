"""Flushes the volume soon after a transfer that does not flush by itself.

The stock client uploads with plain rsync, which does not flush. A pull writes nothing here, but if
a power cut then emptied the files that it had fetched, the next pull would take that for new work.
"""

import contextlib
import re
import threading
from pathlib import Path

from onggi_worker.trees.unflushed import DELAY_SECONDS

_UNFLUSHED = re.compile(r"rsync --server |exec -- \S+ -P -m onggi_worker\.trees\.returning ")
_due = threading.Event()


def flush_after(command: str | None) -> None:
    if _UNFLUSHED.match(command or "") and not _due.is_set():
        _due.set()
        timer = threading.Timer(DELAY_SECONDS, _flush)
        timer.daemon = True
        timer.start()


def _flush() -> None:
    from onggi_common.home.flush import flush_file_system

    _due.clear()
    with contextlib.suppress(OSError):  # The session is over, so there is nobody to tell.
        flush_file_system(Path.home())
