"""Runs in the sandbox as `python -c`, so it works in one of any age and imports nothing of ours."""

import contextlib
import json
import os
import shutil
import signal
import stat
import sys

FAILED = 66  # stderr then holds the errno


def read(path: str) -> None:
    with open(path, "rb") as file:
        shutil.copyfileobj(file, sys.stdout.buffer)


def write(path: str) -> None:
    path = os.path.realpath(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    draft = os.path.join(os.path.dirname(path), f".onggi-{os.urandom(8).hex()}")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            shutil.copyfileobj(sys.stdin.buffer, file)
            file.flush()
            os.fsync(file)  # or a power cut could leave an empty file in place of the old one
        os.replace(draft, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


def entries(path: str) -> None:
    kinds = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}
    for name in sorted(os.listdir(path)):
        with contextlib.suppress(FileNotFoundError):
            found = os.lstat(os.path.join(path, name))
            kind = kinds.get(stat.S_IFMT(found.st_mode), "other")
            mode = stat.S_IMODE(found.st_mode)
            print(json.dumps([name, kind, found.st_size, mode, found.st_mtime]))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a lost connection, for `finally`
    try:
        {"read": read, "write": write, "list": entries}[sys.argv[1]](sys.argv[2])
    except OSError as error:
        print(error.errno, file=sys.stderr)
        sys.exit(FAILED)
