"""Every change of a workspace's state is checked against the table of transitions."""

import itertools
from typing import get_args

import pytest

from onggi_controller.store import sandboxes, workspaces
from onggi_controller.store.states import (
    DESIRED_TRANSITIONS,
    OBSERVED_TRANSITIONS,
    Desired,
    IllegalTransitionError,
    Observed,
)
from onggi_controller.store.tables import Workspace

TABLES = {"desired": DESIRED_TRANSITIONS, "observed": OBSERVED_TRANSITIONS}


def test_every_state_has_a_row_and_can_end_in_deletion_which_is_final():
    for table, states in ((DESIRED_TRANSITIONS, Desired), (OBSERVED_TRANSITIONS, Observed)):
        assert set(table) == set(get_args(states))
        assert {old for old, targets in table.items() if "deleted" not in targets} == {"deleted"}
        assert table["deleted"] == {}


def test_a_workspace_becomes_ready_only_by_starting():
    """Starting is where its fence is proven."""
    assert [old for old, new in OBSERVED_TRANSITIONS.items() if "ready" in new] == ["starting"]


@pytest.mark.parametrize("column", TABLES)
def test_an_assignment_is_refused_unless_the_table_lists_it(column):
    table = TABLES[column]
    for old, new in itertools.product(table, [*table, "misspelt"]):
        row = Workspace(**{column: old})
        if new == old or new in table[old]:
            setattr(row, column, new)
            assert getattr(row, column) == new
        else:
            with pytest.raises(IllegalTransitionError, match=f"from {old} to {new}"):
                setattr(row, column, new)
            assert getattr(row, column) == old


def test_an_illegal_transition_stores_nothing(store):
    made = store.create(store.user())
    store.observe(made.sandbox_id, observed="hibernated")
    with pytest.raises(IllegalTransitionError):
        store.observe(made.sandbox_id, message="changed", observed="ready")
    row = store.do(workspaces.get, made.id)
    assert (row.observed, row.message) == ("hibernated", "")


def test_a_replica_that_writes_after_losing_its_lease_is_overtaken(store):
    seen = store.create(store.user())
    store.observe(seen.sandbox_id, observed="failed")  # by the replica that has the lease now
    with pytest.raises(sandboxes.OvertakenError):
        store.do(sandboxes.record, seen, observed="ready")
    assert store.do(workspaces.get, seen.id).observed == "failed"
