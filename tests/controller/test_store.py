import asyncio
import sqlite3
import uuid

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from onggi_controller.errors import SetupError
from onggi_controller.store import accounts, migrations, observing, workspaces
from onggi_controller.store.database import FORMAT, Store
from onggi_controller.store.tables import Base, Workspace


@pytest.fixture
def store(tmp_path):
    store = Store.in_directory(tmp_path)
    yield store
    store.close()


@pytest.fixture
def create(store):
    _, key = asyncio.run(store.write(accounts.create_key, "user", "default"))

    def create(name, workspace_id=None):
        row = Workspace(id=workspace_id or str(uuid.uuid4()), owner_id=key.user_id, name=name)
        return store.write(workspaces.create, row, unique_name=True)

    return create


def test_the_migrations_give_the_tables_that_the_code_expects(store):
    def differences(db):
        return compare_metadata(MigrationContext.configure(db.connection()), Base.metadata)

    assert asyncio.run(store.read(differences)) == []
    assert ScriptDirectory(migrations.__path__[0]).get_current_head() == FORMAT


def test_a_store_from_a_newer_release_is_left_alone(store, tmp_path):
    with sqlite3.connect(tmp_path / "store.sqlite") as connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(SetupError, match="upgrade Onggi"):
        Store.in_directory(tmp_path)


def test_concurrent_creates_get_distinct_names(create):
    async def race():
        return await asyncio.gather(*(create("app") for _ in range(8)))

    assert {each.name for each in asyncio.run(race())} == {
        "app",
        *(f"app-{n}" for n in range(2, 9)),
    }


def test_a_reference_is_an_id_then_a_name_then_a_prefix(store, create):
    first = asyncio.run(create("ab", "aa000000-0000-4000-8000-000000000000"))
    second = asyncio.run(create("Other", "ab000000-0000-4000-8000-000000000000"))

    def meant(reference):
        found = asyncio.run(store.read(workspaces.matching, first.owner_id, reference))
        return [each.id for each in found]

    assert meant("ab") == meant("aa") == meant(first.id.upper()) == [first.id]
    assert meant("other") == meant("ab0") == [second.id]
    assert meant("a") == [first.id, second.id]
    assert meant("%") == meant("_") == meant("' OR 1=1 --") == []


def test_a_pass_cannot_overwrite_what_the_owner_asked_meanwhile(store, create):
    seen = asyncio.run(create("app"))
    asyncio.run(store.write(workspaces.delete, seen.id, seen.owner_id, only_unused=False))
    with pytest.raises(observing.OvertakenError):
        asyncio.run(store.write(observing.record, seen, observed="ready"))


def test_a_first_use_that_crosses_down_does_not_undo_it(store, create):
    async def scenario():
        workspace = await create("crossed")
        await store.write(workspaces.hibernate_all, "down")
        await store.write(workspaces.mark_used, workspace.id)
        return await store.read(workspaces.get, workspace.id)

    workspace = asyncio.run(scenario())
    assert (workspace.desired, workspace.used) == ("hibernated", True)
