"""Opening the database, bringing its format up to date, and running transactions."""

import asyncio
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, text
from sqlalchemy.orm import Session as Transaction

from onggi_controller.errors import SetupError

# The newest migration. Knowing it spares most starts the import of Alembic.
FORMAT = "0001"

P = ParamSpec("P")
T = TypeVar("T")


class Store:
    def __init__(self, url: URL) -> None:
        self._reading = create_engine(url, hide_parameters=True)
        _tune_sqlite(self._reading)
        self._writing = self._reading.execution_options(writes=True)
        with self._writing.begin() as connection:
            _migrate(connection)

    @classmethod
    def in_directory(cls, state: Path) -> Self:
        return cls(URL.create("sqlite", database=str(state / "store.sqlite")))

    async def read(
        self, work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await _run(self._reading, lambda db: work(db, *args, **kwargs))

    async def write(
        self, work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Writers take turns, so what `work` reads still holds when it commits."""
        return await _run(self._writing, lambda db: work(db, *args, **kwargs))

    def close(self) -> None:
        self._reading.dispose()


async def _run(engine: Engine, work: Callable[[Transaction], T]) -> T:
    def in_transaction() -> T:
        with Transaction(engine, expire_on_commit=False) as db, db.begin():
            return work(db)

    return await asyncio.to_thread(in_transaction)


def _tune_sqlite(engine: Engine) -> None:
    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        connection.isolation_level = None  # the driver would begin late, and not for DDL
        for pragma in ("busy_timeout=30000", "journal_mode=WAL", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")


def _migrate(connection: Connection) -> None:
    found = ""
    if inspect(connection).has_table("alembic_version"):
        found = connection.scalar(text("SELECT version_num FROM alembic_version")) or ""
    if found > FORMAT:
        raise SetupError(
            f"the store has format {found}, and this Onggi knows only up to {FORMAT}: upgrade Onggi"
        )
    if found < FORMAT:
        from alembic import command, config

        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "onggi_controller.store:migrations")
        command.upgrade(settings, FORMAT)
