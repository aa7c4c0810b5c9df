"""`onggi admin store`, over a SQLite store that is open and has writes only in its log."""

import contextlib
import shutil
import sqlite3

import pytest
from typer.testing import CliRunner

from onggi_controller import admin
from onggi_controller.errors import SetupError
from onggi_controller.settings import Settings
from onggi_controller.store import accounts
from onggi_controller.store.database import Store


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("ONGGI_HOME", str(state := tmp_path / "state ?#é"))
    monkeypatch.chdir(tmp_path)
    state.mkdir()
    return state


@pytest.fixture
def store(state):
    with contextlib.closing(Store.open(state, Settings())) as store:
        add_user(store, "early")
        yield store


def run(*arguments):
    return CliRunner().invoke(admin.app, ["store", *arguments], catch_exceptions=False)


def add_user(store, name):
    with store.transaction(writes=True) as db:
        accounts.create_key(db, name, "default")


def users(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return sorted(name for (name,) in database.execute("SELECT name FROM users"))


def test_a_backup_is_private_and_holds_what_was_committed_and_no_more(store, tmp_path):
    with store.transaction(writes=True) as db:
        accounts.create_key(db, "uncommitted", "default")
        db.flush()
        assert "secret.key" in run("backup", "one").stderr
        (tmp_path / "two").write_bytes(run("backup", "-").stdout_bytes)
    assert users("one") == users("two") == ["early"]
    assert (tmp_path / "one").stat().st_mode & 0o777 == 0o600
    with pytest.raises(SetupError, match="exists"):
        run("backup", "one")


def test_a_restore_ignores_the_log_of_a_killed_server_and_keeps_its_store(store, state, tmp_path):
    run("backup", "old")
    add_user(store, "late")
    shutil.copytree(state, tmp_path / "killed")
    store.close()
    shutil.copytree(tmp_path / "killed", state, dirs_exist_ok=True)
    assert (state / "store.sqlite-wal").stat().st_size

    run("restore", "old")
    assert users(state / "store.sqlite") == ["early"]
    assert users(*state.glob("replaced-*/store.sqlite")) == ["early", "late"]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda sound: sound[: len(sound) // 2], "cannot be copied"),
        (lambda sound: b"PGDMP" * 1000, "not a database"),
        (lambda sound: b"", "no backup of an Onggi store"),
    ],
)
def test_a_bad_backup_replaces_nothing(store, state, tmp_path, damage, words):
    (tmp_path / "bad").write_bytes(damage(run("backup", "-").stdout_bytes))
    with pytest.raises(SetupError, match=words):
        run("restore", "bad")
    assert users(state / "store.sqlite") == ["early"]


def test_a_store_that_is_not_there_is_never_backed_up_as_empty(state, monkeypatch):
    with pytest.raises(SetupError, match="there is no store"):
        run("backup", "-")
    monkeypatch.setenv("ONGGI_DATABASE_URL", "postgresql://unused.test/onggi")
    with pytest.raises(SetupError, match="use pg_dump"):
        run("backup", "-")


@pytest.mark.parametrize("command", ["key create ada", "store backup copy"])
def test_a_shell_without_the_servers_database_url_is_refused(state, command):
    (state / "controller.json").write_text('{"format": 1, "postgresql": true}')
    with pytest.raises(SetupError, match="ONGGI_DATABASE_URL"):
        CliRunner().invoke(admin.app, command, catch_exceptions=False)
    assert not (state / "store.sqlite").exists()


def test_a_command_that_finds_no_store_says_where_it_makes_one(state, monkeypatch):
    monkeypatch.delenv("ONGGI_HOME")
    monkeypatch.setenv("XDG_STATE_HOME", str(state))
    first, second = (CliRunner().invoke(admin.app, "key create ada") for _ in range(2))
    assert f"a new store in {state}" in first.stderr
    assert second.exit_code == 0
    assert "new store" not in second.stderr
