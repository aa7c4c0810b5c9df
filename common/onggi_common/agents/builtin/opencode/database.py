"""OpenCode's SQLite database.

We read it directly, which is fast. We write through `opencode import`, which knows the project's
id. That command skips rows that already exist, so we then replace those that differ ourselves.
"""

import contextlib
import json
import shutil
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from onggi_common.agents.builtin.opencode import config
from onggi_common.agents.interface import AgentError, Place
from onggi_common.agents.lines import Record

_NO_ROOM = (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


def _path(place: Place) -> Path:
    return config.data_folder(place) / "opencode.db"


@contextlib.contextmanager
def _explained(place: Place) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise AgentError(f"Cannot use {_path(place)} ({error}). Update OpenCode.") from None


def rows(place: Place, query: str, *values: object) -> list[Any]:
    if not _path(place).is_file():
        return []
    with _explained(place):
        return read_rows(_path(place), query, values)


def read_rows(path: Path, query: str, values: Sequence[object]) -> list[Any]:
    """Reads even on a full disk."""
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


def messages_of(place: Place, id: str) -> list[Record]:
    query = (
        "SELECT message.id, message.data, part.id, part.data FROM message LEFT JOIN part "
        "ON part.message_id = message.id WHERE message.session_id = ? "
        "ORDER BY message.time_created, message.id, part.id"
    )
    found: dict[str, Record] = {}
    for message, info, part, data in rows(place, query, id):
        if message not in found:
            found[message] = {"info": json.loads(info) | {"id": message}, "parts": []}
        if part:
            found[message]["parts"].append(json.loads(data) | {"id": part})
    return list(found.values())


def run_import(place: Place, exported: bytes) -> None:
    if not (program := shutil.which("opencode", path=place.env.get("PATH", ""))):
        raise AgentError("`opencode` is not on the PATH. Install it, and try again.")
    # Do not load the project's plugins and settings, which may have just come from a sandbox.
    env = {**place.env, "HOME": str(place.home), "OPENCODE_DISABLE_PROJECT_CONFIG": "1"}
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        file.write(exported)
        file.flush()
        argv = [program, "import", "--pure", file.name]
        try:
            done = subprocess.run(
                argv, cwd=place.cwd, env=env, input=b"", capture_output=True, timeout=600
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise AgentError(f"`opencode import` failed: {error}") from None
    if done.returncode:
        reason = "".join(filter(str.isprintable, done.stderr.decode(errors="replace")[-300:]))
        raise AgentError(f"`opencode import` failed: {reason}")


def replace_stale(place: Place, id: str, stale: list[str], messages: list[Record]) -> None:
    """Replaces each stale message with the one of that id in `messages`, or else deletes it."""

    def data(row: Record) -> str:
        return json.dumps(
            {k: v for k, v in row.items() if k not in ("id", "sessionID", "messageID")}
        )

    wanted, now = {each["info"]["id"]: each for each in messages}, int(time.time() * 1000)
    with (
        _explained(place),
        contextlib.closing(sqlite3.connect(_path(place), timeout=20)) as database,
        database,
    ):
        database.execute("UPDATE session SET time_updated = ? WHERE id = ?", (now, id))
        for old in stale:
            database.execute("DELETE FROM part WHERE message_id = ?", (old,))
            if not (new := wanted.get(old)):
                database.execute("DELETE FROM message WHERE id = ?", (old,))
                continue
            database.execute("UPDATE message SET data = ? WHERE id = ?", (data(new["info"]), old))
            database.executemany(
                "INSERT INTO part (id, message_id, session_id, time_created, time_updated, data) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                [(part["id"], old, id, now, now, data(part)) for part in new["parts"]],
            )
