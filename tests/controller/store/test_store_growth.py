"""What runs all the time does no more work in a large store, counted in SQLite's own steps."""

import contextlib
import time

import pytest
from sqlalchemy import insert

from onggi_controller.settings import Settings
from onggi_controller.store import (
    accounts,
    activity,
    egress_log,
    purges,
    sandboxes,
    trash,
    usage,
    workspaces,
)
from onggi_controller.store.database import Store
from onggi_controller.store.tables import Organization, Share, User, Workspace

ASLEEP = {"desired": "hibernated", "observed": "hibernated"}


@pytest.fixture
def db(tmp_path):
    store = Store.open(tmp_path, Settings())
    with contextlib.closing(store), store.transaction(writes=True) as db:
        db.execute(insert(Organization), [{"id": "o", "name": "o"}])
        add_users(db, ["ada", "bob"])
        yield db


def add_users(db, names):
    db.execute(insert(User), [{"id": n, "name": n, "organization_id": "o"} for n in names])


def add_workspaces(db, owners, first=0):
    rows = [
        {"id": str(n), "sandbox_id": str(n), "name": "w", "owner_id": owner, **ASLEEP}
        for n, owner in enumerate(owners, first)
    ]
    db.execute(insert(Workspace), rows)


def steps(db, read):
    counted = []
    connection = db.connection().connection.driver_connection
    connection.set_progress_handler(lambda: counted.append(1), 1)
    read(db)
    connection.set_progress_handler(None, 1)
    return len(counted)


READS = {
    "a page": lambda db: workspaces.page(db, "ada", 0, 10, shared_too=True),
    "one workspace": lambda db: workspaces.get(db, "1"),
    "a name": lambda db: workspaces.matching(db, "ada", "Jar"),
    "a name in another case": lambda db: workspaces.matching(db, "ada", "jAR"),
    "a free name": lambda db: workspaces.free_name(db, "ada", "crock"),
    "the sweep": sandboxes.active_sandboxes,
    "idleness": activity.awake,
    "logs": egress_log.running,
    "hours": usage.counting,
    "the trash": lambda db: trash.listed(db, "ada"),
    "what is due to be purged": lambda db: purges.expired(db, time.time()),
    "what is being purged": purges.under_way,
    "what would be purged next": purges.next_to_go,
}


def test_sleeping_workspaces_and_other_users_cost_nothing(db):
    add_workspaces(db, ["ada"] * 20)
    workspaces.change(db, "1", name="Jar")
    db.flush()
    few = {name: steps(db, read) for name, read in READS.items()}
    add_workspaces(db, ["ada"] * 500, first=20)
    add_users(db, map(str, range(500)))
    assert [name for name, read in READS.items() if steps(db, read) > 2 * few[name]] == []


@pytest.mark.parametrize("limit", [1, 2, 3, 7, 8])
def test_pages_hold_own_and_shared_workspaces_once_each_in_order(db, limit):
    add_workspaces(db, ["ada", "bob", "bob", "bob", "bob", "ada", "ada", "ada"])
    db.add_all(Share(workspace_id=each, user_id="ada", read_only=True) for each in "124")
    listed, cursor = [], "0"
    while cursor:
        page, cursor = workspaces.page(db, "ada", int(cursor), limit, shared_too=True)
        assert len(page) == min(limit, 7 - len(listed))
        listed += [each.id for each in page]
    assert listed == list("0124567")


def test_the_prebuilt_key_check_reads_the_clock_each_time(db):
    key, record = accounts.create_key(db, "ada", "o")
    record.expires_at = time.time() + 3600
    assert accounts.live_key(db, key) is record
    record.expires_at = time.time()
    assert accounts.live_key(db, key) is accounts.live_key_by_id(db, record.id) is None
