"""Writes the home as a tar stream that shows a single moment, though programs may be running.

The first walk sends everything, and each later walk sends what has changed since. A walk that finds
no change proves that the stream is consistent. Otherwise, once the changes are small, the programs
are paused for one last walk.
"""

from collections.abc import Callable

from onggi_worker.snapshots import entries, widened
from onggi_worker.snapshots.entries import ArchiveError, shown
from onggi_worker.snapshots.pause import NO_PROGRAMS, Programs
from onggi_worker.snapshots.sent import Sent
from onggi_worker.snapshots.spool import spooling
from onggi_worker.snapshots.walker import Walk

_MOST_LIVE_AMENDMENTS = 4
_LITTLE_BYTES = 4 * 2**20


def pack(home: bytes, write: Callable[[bytes], object], programs: Programs = NO_PROGRAMS) -> None:
    widened.put_back(home)
    try:
        _pack(home, write, programs)
    finally:
        widened.put_back(home)
    write(entries.END)


def _pack(home: bytes, write: Callable[[bytes], object], programs: Programs) -> None:
    sent = Sent()

    def walk(write: Callable[[bytes], object]) -> Walk:
        done = Walk(home, sent, write, programs.mapped_files())
        done.run()
        return done

    before = walk(write)
    for _ in range(_MOST_LIVE_AMENDMENTS):
        last = walk(write)
        if not last.written and not last.unsettled:
            return
        if last.written < _LITTLE_BYTES or last.written >= before.written:
            break
        before = last
    with spooling(home, write) as spool, programs.paused():
        last = walk(spool)
        while programs.pause_newcomers():
            last = walk(spool)
    if last.unsettled:
        raise ArchiveError(
            f"{shown(last.unsettled)} keeps changing; stop what writes it, and try again"
        )
