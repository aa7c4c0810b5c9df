"""The bounds of the journal and of the copies for line merges, and what a purge leaves."""

import os
import time

import pytest

from onggi.transfer.baseline import contents
from onggi.transfer.journal import retention, store
from onggi.workspaces import lookup
from onggi.workspaces.trash import forget_records
from tests.support.pulling import picture, pull, undo
from tests.support.records import CLIENT, holding, state_files
from tests.support.trees import WORKSPACE, ends_fixture  # noqa: F401

LARGE = "seq 100000 110000 >large"
LARGE_BYTES = 70_000


@pytest.fixture(autouse=True)
def _small_bounds(monkeypatch):
    monkeypatch.setattr(retention, "JOURNAL_BYTES", 3 * LARGE_BYTES)
    monkeypatch.setattr(contents, "SPARE_COPY_BYTES", LARGE_BYTES * 3 // 2)


def large_files():
    return [path for path in state_files() if path.stat().st_size >= LARGE_BYTES]


def age_journal(ends):
    then = time.time() - (contents.RETENTION_DAYS + 1) * 86400
    for folder in store.listed(store.folder_of(ends.local)):
        os.utime(folder, (then, then))


@pytest.mark.parametrize(
    ("start", "step"),
    [
        (LARGE, "echo $N >>large"),
        (f"{LARGE}; git add .; git commit -qm L", "sed -i 1s/^/$N/ large"),
    ],
)
def test_many_pulls_of_a_large_file_leave_few_copies_of_it(ends, start, step):
    ends.here(start)
    ends.teleport()
    for number in range(7):
        before = picture(ends)
        ends.there(f"N={number}; {step}")
        pull(ends)
    assert len(large_files()) == 4  # two in the journal, the base, and a spare one
    undo(ends)
    assert picture(ends) == before
    ends.here("sed -i 5000d large")
    assert pull(ends).merged == ["large"]


@pytest.mark.parametrize("first", ["true", "echo added >>mine"])
def test_an_only_copy_outlives_its_entry_and_is_named(ends, capsys, first):
    ends.here("echo only copy >mine")
    ends.teleport()
    for script in (first, "rm mine; echo 1 >>a.txt", "echo 2 >a.txt", "echo 3 >a.txt"):
        ends.there(script)
        pull(ends)
        age_journal(ends)
    assert len(store.listed(store.folder_of(ends.local))) == 1
    (saved,) = (store.all_journals() / "saved").iterdir()
    assert ends.here(f"cd {saved}/files; ls; head -1 mine") == "mine\nonly copy\n"
    assert str(saved) in capsys.readouterr().err


def test_undoing_and_pulling_again_leaves_no_pile(ends):
    ends.teleport()
    ends.there("echo 1 >new")
    for _ in range(2):
        pull(ends)
        undo(ends)
    ends.there("echo 2 >new")
    pull(ends)
    assert [each.read_text() for each in store.all_journals().glob("saved/*/*/*")] == ["1\n"]


def test_a_purge_leaves_no_content_but_the_users_only_copy(ends):
    ends.here("echo COMMITTED >b.txt; git commit -qam B; echo GROWING >log; echo ONLY >mine")
    ends.teleport()
    lookup.remember(CLIENT, ends.local, "earlier")
    lookup.remember(CLIENT, ends.local, WORKSPACE)
    for word in ("FIRST", "SECOND"):
        ends.there(f"echo {word} | tee mine b.txt new >>log")
        pull(ends)
    forget_records(WORKSPACE)
    assert [holding(word) for word in (b"COMMITTED", b"GROWING", b"FIRST", b"SECOND")] == [[]] * 4
    assert len(holding(b"ONLY")) == 1
    assert lookup.recall(CLIENT, ends.local) == ["earlier"]
    assert set(undo(ends).refused) == {"b.txt", "log", "mine", "new"}
    assert list(undo(ends).refused) == ["log"]
    assert ends.here("cat mine b.txt") == "ONLY\nCOMMITTED\n"
