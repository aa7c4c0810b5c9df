"""`onggi admin store`: backing up and restoring SQLite. PostgreSQL has its own tools for that.

These commands open the file directly, because `Store` would migrate it or create a missing one.
"""

import contextlib
import fcntl
import os
import shutil
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from onggi_common.home.paths import CONTROLLER_LOCK, state_directory
from onggi_controller.admin.common import group, say, server_settings
from onggi_controller.errors import SetupError
from onggi_controller.settings import read_settings
from onggi_controller.store.database import FORMAT

app = group("Back up and restore the SQLite store.")


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(allow_dash=True, help="A new file, or - for stdout.")],
) -> None:
    """Copy the store as it is at one moment, while the server runs or not."""
    store = _sqlite_store("pg_dump")
    if not store.exists():
        raise SetupError(f"there is no store at {store}; run this as the server's user")
    if str(file) == "-":
        with _copy_of(store, store.parent) as copy, copy.open("rb") as content:
            shutil.copyfileobj(content, sys.stdout.buffer)
    elif os.path.lexists(file):
        raise SetupError(f"{file} exists; name a new file")
    else:
        with _copy_of(store, file.parent) as copy:
            copy.rename(file)
    secret = read_settings().secret_file or store.with_name("secret.key")
    say(f"Backed up. Stored secrets also need the server's secret, {secret}: keep a copy apart.")


@app.command()
def restore(file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)]) -> None:
    """Put a backup in the store's place, and keep the store that was there."""
    store = _sqlite_store("pg_restore")
    with open(store.with_name(CONTROLLER_LOCK), "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError("the server is running; stop it first") from None
        with _copy_of(file, store.parent) as copy:
            if (found := _format_of(copy, file)) > FORMAT:
                raise SetupError(f"{file} has format {found}, from a newer Onggi: upgrade first")
            _restart_expiry(copy)
            # The old write-ahead log moves too, or SQLite would replay it into the backup.
            if replaced := sorted(store.parent.glob(f"{store.name}*")):
                prefix = time.strftime("replaced-%Y%m%d-%H%M%S-")
                aside = Path(tempfile.mkdtemp(prefix=prefix, dir=store.parent))
                for each in replaced:
                    each.rename(aside / each.name)
                say(f"The store that was there is now in {aside}.")
            copy.rename(store)
    say("Restored. Start the server, then see `onggi admin unknown list`.")


def _restart_expiry(copy: Path) -> None:
    """Restarts the expiry of hibernated workspaces, which may have been used since the backup."""
    with contextlib.closing(sqlite3.connect(copy)) as database, database:
        if "stopped_at" in (row[1] for row in database.execute("PRAGMA table_info(workspaces)")):
            now = [time.time()]
            database.execute("UPDATE workspaces SET stopped_at = ? WHERE stopped_at NOTNULL", now)


def _sqlite_store(tool: str) -> Path:
    if server_settings().database_url:
        raise SetupError(f"this server's store is PostgreSQL; use {tool}")
    return state_directory() / "store.sqlite"


@contextlib.contextmanager
def _copy_of(source: Path, directory: Path) -> Iterator[Path]:
    """Yields a private copy, checked and flushed. It is removed unless the caller renames it."""
    with tempfile.TemporaryDirectory(prefix=".store-", dir=directory) as folder:
        (copy := Path(folder, "copy")).touch(0o600)
        try:
            address = f"{source.absolute().as_uri()}?mode=ro"
            with contextlib.closing(sqlite3.connect(address, timeout=30, uri=True)) as database:
                database.execute("VACUUM INTO ?", [str(copy.absolute())])
            with contextlib.closing(sqlite3.connect(copy)) as database:
                (verdict,) = database.execute("PRAGMA integrity_check(1)").fetchone()
        except sqlite3.Error as error:
            verdict = str(error)
        if verdict != "ok":
            raise SetupError(f"{source} cannot be copied: {verdict}; nothing was changed")
        with copy.open("rb") as content:
            os.fsync(content)
        yield copy


def _format_of(copy: Path, file: Path) -> str:
    with contextlib.closing(sqlite3.connect(copy)) as database:
        try:
            (found,) = database.execute("SELECT max(version_num) FROM alembic_version").fetchone()
        except sqlite3.Error:
            found = None
    if not found:
        raise SetupError(f"{file} is no backup of an Onggi store; nothing was changed")
    return str(found)
