"""The baseline's form on disk, which other versions of Onggi read too."""

import json

from onggi.state import folders
from onggi.transfer.baseline.record import Baseline
from tests.support.pulling import pull, sync_tree
from tests.support.trees import WORKSPACE, ends_fixture  # noqa: F401

TELEPORTED = ["format", "source", "directory", "origin", "exchange", "state", "stamps", "kept"]


def stored():
    (path,) = folders.of_workspace(WORKSPACE).glob("*.json")
    return path.read_text()


def test_each_transfer_stores_its_own_keys_after_the_opening(ends):
    opening = f'{{"format":1,"source":"{ends.local}","directory":"{ends.remote}",'
    ends.teleport()
    assert list(json.loads(stored())) == TELEPORTED

    ends.here("echo here >a.txt")
    sync_tree(ends, up=True)
    ends.there("echo there >b.txt")
    pull(ends)
    assert stored().startswith(opening)
    assert list(json.loads(stored())) == [*TELEPORTED, "synced", "pulled"]
    record = Baseline(WORKSPACE, str(ends.local), str(ends.remote)).read()
    assert "a.txt" in record.synced_values()
    assert record.pulled_values() == {
        "files:": {"b.txt": record.files["b.txt"]},
        "refs:": {"HEAD": "ref: refs/heads/main"},
    }

    ends.teleport()
    assert list(json.loads(stored())) == TELEPORTED
