"""Reads an agent's SQLite database, even on a full disk."""

import contextlib
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_NO_ROOM = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


def read_rows(path: Path, query: str, values: Sequence[object]) -> list[Any]:
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=20)) as database:
            return database.execute(query, values).fetchall()
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF not in _NO_ROOM:
            raise
    # The first process to open a database creates its write-ahead log and that log's index. That
    # just failed, so nobody has it open and we need no lock. In exclusive mode, SQLite keeps the
    # index in memory.
    logged = path.with_name(f"{path.name}-wal").exists()
    address = f"{path.absolute().as_uri()}?{'mode=ro&vfs=unix-none' if logged else 'immutable=1'}"
    with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
        database.execute("PRAGMA locking_mode=EXCLUSIVE")
        return database.execute(query, values).fetchall()
