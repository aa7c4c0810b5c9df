"""The store's format, and upgrades to it, on both databases."""

import json
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import MetaData, select, text

from onggi_controller.errors import SetupError
from onggi_controller.store import migrations, purges, sign_ins, trash, usage, workspaces
from onggi_controller.store.database import FORMAT
from onggi_controller.store.tables import Base


# That index is held by test_store_growth.py.
@pytest.mark.filterwarnings("ignore:.*expression-based index")
def test_the_migrations_give_the_tables_that_the_code_expects(store):
    def differences(db):
        return compare_metadata(MigrationContext.configure(db.connection()), Base.metadata)

    assert sign_ins.Identity.metadata is Base.metadata
    assert store.do(differences) == []
    assert ScriptDirectory(migrations.__path__[0]).get_current_head() == FORMAT


def test_a_store_from_a_newer_release_is_left_alone(store):
    store.do(lambda db: db.execute(text("UPDATE alembic_version SET version_num = '9999'")))
    with pytest.raises(SetupError, match="upgrade Onggi"):
        store.open()


def upgrade_from(store, revision):
    """The rows are those that the code of that format wrote. Gives them, once all have arrived."""
    released = json.loads(Path(__file__).with_name(f"store_{revision}.json").read_text())

    def go_back(db):
        Base.metadata.drop_all(db.connection())
        db.execute(text("DROP TABLE alembic_version"))
        settings = Config(attributes={"connection": db.connection()})
        settings.set_main_option("script_location", migrations.__path__[0])
        command.upgrade(settings, revision)
        (old := MetaData()).reflect(db.connection())
        if revision == "0001":
            assert {name for name in released if released[name]} == {*old.tables} - {
                "alembic_version"
            }
        for name, rows in released.items():
            counted = old.tables[name].autoincrement_column is not None
            for row in rows:
                values = {key: row[key] for key in row if not (counted and key == "number")}
                db.execute(old.tables[name].insert(), values)

    def rows_now(db, name):
        columns = (Base.metadata.tables[name].c[each] for each in released[name][0])
        return [dict(row) for row in db.execute(select(*columns)).mappings()]

    store.do(go_back)
    store.open().close()
    for name, rows in released.items():
        assert sorted(store.do(rows_now, name), key=str) == sorted(rows, key=str)
    return released


def test_a_store_from_before_the_trash_upgrades_whole_and_brings_nothing_back(store):
    first, _, gone, going = upgrade_from(store, "0004")["workspaces"]
    owner = first["owner_id"]
    assert store.do(trash.listed, owner) == []
    assert [each.id for each in store.do(purges.under_way)] == [going["id"]]
    assert store.do(trash.purged, [first["id"], gone["id"]], owner) == [gone["id"]]
    store.do(trash.put, first["id"], owner)
    assert store.do(trash.restore, first["id"], owner).name == first["name"]


def test_a_store_of_the_first_release_upgrades_whole(store):
    owner = upgrade_from(store, "0001")["users"][0]["id"]
    (app, asleep), _ = store.do(workspaces.page, owner, 0, 10)
    assert (app.tags, app.run_hosts, app.stock_client, asleep.status) == (
        {},
        [],
        False,
        "hibernated",
    )
    assert store.create(owner).name == "app-2"
    store.do(usage.confirm, store.do(usage.counting))
    assert [key for _, key, _ in store.do(usage.totals, "user", 0, None)] == ["zoë"]
