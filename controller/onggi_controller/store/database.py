"""Opens the database, migrates it, and runs transactions."""

import asyncio
import contextlib
import logging
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, OperationalError
from sqlalchemy.orm import Session as Transaction

from onggi_common.home.files import holding
from onggi_controller import disk_reserve
from onggi_controller.errors import SetupError, UnavailableError
from onggi_controller.settings import Settings

# The newest migration. Knowing it spares most starts the import of Alembic.
FORMAT = "0006"

# With `secure_delete`, a deleted row is overwritten and not just left in a free page.
_PRAGMAS = ("busy_timeout=30000", "journal_mode=WAL", "foreign_keys=ON", "secure_delete=ON")

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger(__name__)


class Store:
    def __init__(self, url: URL) -> None:
        # Whether other replicas may use it too.
        self.shared = url.get_backend_name() == "postgresql"
        self._engine = _postgresql(url) if self.shared else _sqlite(url)
        self._folder = None if self.shared else Path(url.database or "").parent
        # Whether SQLite's log may still hold rows that were purged, as it may after a crash.
        self.owes_scrub = True
        with self.transaction(writes=True) as db:
            _migrate(db.connection())

    @classmethod
    def open(cls, state: Path, settings: Settings) -> Self:
        if not settings.database_url:
            # Two processes that open a new file at once would fail, because SQLite's switch to WAL
            # does not wait for a lock.
            with holding(state / "store.lock"):
                return cls(URL.create("sqlite", database=str(state / "store.sqlite")))
        try:
            url = make_url(settings.database_url.get_secret_value())
            return cls(url.set(drivername="postgresql+psycopg"))
        except (ArgumentError, ValueError):
            raise SetupError("ONGGI_DATABASE_URL is not a well-formed URL") from None
        except ImportError:
            raise SetupError('PostgreSQL needs an extra: pip install ".[postgres]"') from None

    @contextlib.contextmanager
    def transaction(self, *, writes: bool) -> Iterator[Transaction]:
        """Writes are serialised, so what a writer reads still holds when it commits."""
        if writes and self._folder:
            disk_reserve.make_room(self._folder)
        engine = self._engine.execution_options(writes=writes)
        try:
            with Transaction(engine, expire_on_commit=False) as db, db.begin():
                yield db
        except OperationalError as error:
            log.error("the store failed: %s", error.orig)
            if _is_out_of_room(error.orig):
                raise UnavailableError(disk_reserve.FULL) from None
            raise UnavailableError("the server's database does not answer; try again") from None

    async def read(
        self, work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._run(lambda db: work(db, *args, **kwargs), writes=False)

    async def write(
        self, work: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._run(lambda db: work(db, *args, **kwargs), writes=True)

    async def scrub(self) -> None:
        """Empty SQLite's write-ahead log, which has old copies of deleted rows."""
        self.owes_scrub = False
        if not (self.shared or await asyncio.to_thread(self._empty_log)):
            self.owes_scrub = True

    def _empty_log(self) -> bool:
        # A checkpoint blocks writers while it waits for readers, such as a backup, so it gives up
        # soon.
        with (
            contextlib.suppress(sqlite3.OperationalError),
            contextlib.closing(
                sqlite3.connect(self._engine.url.database or "", timeout=0.5)
            ) as own,
        ):
            busy, *_ = own.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            return not busy
        return False

    def close(self) -> None:
        self._engine.dispose()

    async def _run(self, work: Callable[[Transaction], T], *, writes: bool) -> T:
        def in_transaction() -> T:
            with self.transaction(writes=writes) as db:
                return work(db)

        return await asyncio.to_thread(in_transaction)


def _is_out_of_room(error: BaseException | None) -> bool:
    in_sqlite = getattr(error, "sqlite_errorname", "") in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")
    return in_sqlite or getattr(error, "sqlstate", "") == "53100"


def _postgresql(url: URL) -> Engine:
    patience = {"connect_timeout": 10, "tcp_user_timeout": 30_000}
    engine = create_engine(url, hide_parameters=True, pool_pre_ping=True, connect_args=patience)

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        if connection.get_execution_options().get("writes"):
            # A replica that is cut off while it holds the write lock must not keep it.
            connection.exec_driver_sql(
                "SELECT set_config('idle_in_transaction_session_timeout', '15s', true), "
                "pg_advisory_xact_lock(hashtext('onggi'))"
            )

    return engine


def _sqlite(url: URL) -> Engine:
    engine = create_engine(url, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        connection.isolation_level = None  # the driver would begin late, and not for DDL
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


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
