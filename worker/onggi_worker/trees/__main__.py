"""`python -m onggi_worker.trees DIRECTORY` receives one teleport on its standard streams."""

import contextlib
import signal
import sys
from pathlib import Path

from onggi_common.trees.git import TreeError
from onggi_common.trees.wire import BusyError, Wire, sandbox_store
from onggi_worker.trees.receiver import receive


def main() -> None:
    (directory,) = sys.argv[1:]
    # A lost link ends our input, which stops us anywhere but in the middle of putting in place.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    wire = Wire(sys.stdin.buffer, sys.stdout.buffer, limit=sys.maxsize)
    with contextlib.suppress(EOFError):
        try:
            receive(wire, Path(directory), Path.home() / sandbox_store(directory))
        except (TreeError, OSError) as error:
            wire.write(error=str(error), busy=isinstance(error, BusyError))
            sys.exit(1)


if __name__ == "__main__":
    main()
