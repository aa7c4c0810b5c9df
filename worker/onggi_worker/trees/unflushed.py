"""Flushes a seed's files a moment after their teleport has ended, and then removes their mark.

`python -m onggi_worker.trees.unflushed MARK` holds the lock on the mark that it inherits. So a
mark that nobody holds means that the sandbox stopped first, perhaps by a power cut.
"""

import os
import sys
import time

# The flush waits, since the session starts next and its small flushes would queue behind this one.
DELAY_SECONDS = 1


def folder() -> str:
    return os.path.expanduser("~/.local/state/onggi/unflushed/v1")


def marks() -> list[str]:
    names = os.listdir(folder()) if os.path.isdir(folder()) else []
    return [f"{folder()}/{name}" for name in names if name.endswith(".json")]


def main() -> None:
    (mark,) = sys.argv[1:]
    time.sleep(DELAY_SECONDS)
    from pathlib import Path

    from onggi_common.home.flush import flush_file_system

    flush_file_system(Path(folder()))
    os.unlink(mark)


if __name__ == "__main__":
    main()
