"""Which refused hosts a workspace lists, from what its log's copy has been given."""

import itertools

import pytest

from onggi_controller.services.blocked_hosts import MOST_LISTED, still_blocked
from onggi_controller.settings import Settings
from onggi_controller.store import egress_log, tables, workspaces
from onggi_controller.store.blocked_hosts import MOST_KEPT
from onggi_controller.store.database import Store
from onggi_sidekick.policy.decision import Reason


class Logged:
    def __init__(self, store):
        self.store, self._marks = store, map(str, itertools.count())
        owner = tables.User(id="u", name="u", organization=tables.Organization(id="o", name="o"))
        with store.transaction(writes=True) as db:
            db.add(tables.Workspace(id="w", sandbox_id="w", name="w", owner=owner))

    def add(self, *hosts, reason="not-listed", port=443, mark=None):
        entry = {"time": "t", "port": port, "reason": reason, "allowed": Reason(reason).allowed}
        marked = {mark or next(self._marks): entry | {"host": host} for host in hosts}
        with self.store.transaction(writes=True) as db:
            egress_log.append(db, "w", marked)

    def row(self):
        with self.store.transaction(writes=False) as db:
            return workspaces.get(db, "w")

    def listed(self, grants=(), **settings):
        row = self.row()
        row.grants = list(grants)
        return {each.host: each.grantable for each in still_blocked(row, Settings(**settings))}


@pytest.fixture
def log(tmp_path):
    store = Store.open(tmp_path, Settings())
    yield Logged(store)
    store.close()


def test_the_newest_few_are_listed_once_each_and_outlast_allowed_traffic(log):
    log.add(*(f"h{n}.test" for n in range(100)), "h97.test", "h97.test")
    log.add(*["fine.test"] * (egress_log.MAX_ENTRIES + 1), reason="listed")
    assert list(log.listed()) == [f"h{n}.test" for n in (97, 99, 98, 96, 95)]
    assert MOST_LISTED < len(log.row().blocked) == MOST_KEPT


def test_a_host_that_passed_since_goes_and_a_repeated_copy_does_not_bring_it_back(log):
    log.add("a.test", mark="first")
    log.add("a.test", reason="listed", port=80)
    log.add("a.test", "b.test", reason="too-many-connections")
    assert list(log.listed()) == ["a.test"]
    log.add("a.test", reason="granted")
    log.add("a.test", mark="first")
    assert log.listed() == {}


def test_a_grant_hides_only_what_it_opens(log):
    log.add("a.wild.test", "2001:db8::1", "other.test", "odd name\x1b")
    log.add("b.wild.test", reason="denied")
    grants = ["*.wild.test", "2001:db8::/32", "other.test:80"]
    assert log.listed(grants) == {"b.wild.test": False, "odd name\x1b": True, "other.test": True}
    without_grants = log.listed(grants, egress_grants=False)
    assert list(without_grants.values()) == [False] * 5
