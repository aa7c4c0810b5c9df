"""Each file in the state directory, once damaged, gets a message and leaves a way to pull."""

import contextlib
import os
import shutil
from itertools import product

import pytest

from onggi.errors import OnggiError, UsageError
from onggi.state import answers, folders, unignored
from onggi.templates import accepted, guard
from onggi.transfer.baseline.record import Baseline
from onggi.transfer.baseline.synced_files import SyncedFiles
from onggi.transfer.pull import fork_points, undo
from onggi.transfer.pull.apply import tree_writer
from onggi.workspaces import lookup
from onggi.workspaces.trash import forget_records
from onggi_common.home.paths import state_directory
from tests.support.records import CLIENT, go, pull_here, state_files, teleport_here
from tests.support.trees import WORKSPACE, ends_fixture  # noqa: F401

DAMAGE = {
    "empty": lambda content: b"",
    "half": lambda content: content[: len(content) // 2],
    "zeros": lambda content: bytes(len(content)),
    "hollow": lambda content: b'{"format":1}',
}
# What each file is, by its place.
RECORDS = {
    "directories/*": "set aside",
    "places-v1/*.json": "set aside",
    "proposals/*": "set aside",
    "pulls/*/0*/entry.json": "set aside",
    "pulls/*/0*/blobs/*": None,
    "trees/template-guard.json": "set aside",
    "trees/*/*.json": "set aside",
    "trees/*/sync/*.json": "set aside",
    "trees/*/fork-points-v1/*/*": "set aside",
    "trees/*/contents-v1/*": None,
    # These hold decisions about secrets, so only the user may drop them.
    "consent.json": "remove it",
    "unignored.json": "remove it",
}


def fill(ends):
    ends.here("seq 20 >lines; git add .; git commit -qm Lines; echo mine >>b.txt; echo 1 >loose")
    teleport_here(ends)
    lookup.remember(CLIENT, ends.local, WORKSPACE)
    accepted.remember(ends.local, "{}", {})
    answers.remember("key", True)
    unignored.replace((), ["/elsewhere"])
    guard.confirm_widening(ends.local, {"allowed": []}, yes=False)
    SyncedFiles(WORKSPACE).remember({"/a\0/b": f"file {'0' * 64}"}, came_home=False)
    ends.there("echo 2 >loose; sed -i 10d lines; git commit -qm Ten lines")
    fork_points.mark(ends.ssh, *Baseline.all_of(WORKSPACE), "point", [])
    pull_here(ends)
    ends.there("echo 3 >loose; echo theirs >>b.txt; sed -i 18d lines")
    ends.here("sed -i 2d lines")


def use_every_record(ends):
    lookup.recall(CLIENT, ends.local)
    lookup.directory_of(CLIENT, WORKSPACE)
    accepted.latest_text(ends.local)
    answers.remembered("key")
    SyncedFiles(WORKSPACE).digests()
    return pull_here(ends)


def test_the_table_has_every_file(ends):
    fill(ends)
    listed = {path for pattern in RECORDS for path in state_directory().glob(pattern)}
    assert listed == {path for path in state_files() if path.stat().st_size}


@pytest.mark.parametrize(
    ("pattern", "how"),
    # All JSON has one parser, so only what it must hold is tried for every kind of file.
    [
        *((each, "hollow" if RECORDS[each] else "zeros") for each in RECORDS),
        *product(("directories/*", "trees/*/*.json"), ("empty", "half")),
    ],
)
def test_the_work_can_still_be_pulled(ends, capsys, pattern, how):
    fill(ends)
    paths = list(state_directory().glob(pattern))
    for path in paths:
        path.write_bytes(DAMAGE[how](path.read_bytes()))
    if RECORDS[pattern] == "remove it":
        with pytest.raises(OnggiError, match=f"{paths[0]} is damaged.*remove it"):
            use_every_record(ends)
        paths[0].unlink()
    report = use_every_record(ends)
    assert (report.conflicts, report.refused) == ({}, {})
    assert ends.here("cat loose b.txt; wc -l <lines") == "3\nb\nmine\ntheirs\n17\n"
    teleport_here(ends)
    ends.assert_same()
    undo.undo(ends.local)
    with contextlib.suppress(OnggiError):
        undo.undo(ends.local)
    assert ends.here("cat loose") in ("1\n", "2\n")
    forget_records(WORKSPACE)
    assert ("set aside" in capsys.readouterr().err) == (RECORDS[pattern] == "set aside")


def test_a_directory_outside_git_is_pulled_without_its_record(ends):
    shutil.rmtree(ends.local / ".git")
    teleport_here(ends)
    (record,) = folders.of_workspace(WORKSPACE).glob("*.json")
    record.write_bytes(b"")
    ends.there("echo 1 >>a.txt")
    ends.here("echo mine >>b.txt")
    report = pull_here(ends)
    assert (report.updated, report.conflicts) == (["a.txt"], {})


@pytest.mark.parametrize("pattern", ["entry.json", "blobs/*"])
def test_an_interrupted_pull_with_a_damaged_entry_is_made_anew(ends, monkeypatch, pattern):
    teleport_here(ends)
    ends.there("echo 1 >>a.txt; git commit -qam One")

    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(tree_writer, "write_files", interrupted)
        with pytest.raises(KeyboardInterrupt):
            pull_here(ends)
    for path in state_directory().glob(f"pulls/*/0*/{pattern}"):
        path.write_bytes(b"")
    pull_here(ends)
    ends.assert_same()


@pytest.mark.parametrize("mishap", ["damage", "move"])
def test_a_pulled_template_stays_under_suspicion(ends, mishap):
    teleport_here(ends)
    ends.there("echo 'egressPolicy: {denyByDefault: false}' >kimchi_workspace.yaml")
    pull_here(ends)
    if mishap == "damage":
        (folders.all_trees() / "template-guard.json").write_bytes(b"")
    else:
        go(ends, "mv project new", "new")
        lookup.recall(CLIENT, ends.local)
    with pytest.raises(UsageError, match="this policy"):
        guard.confirm_widening(ends.local, {"denyByDefault": False}, yes=False)


def test_a_newer_record_is_not_taken_for_damage(ends):
    teleport_here(ends)
    (record,) = folders.of_workspace(WORKSPACE).glob("*.json")
    record.write_text('{"format":2}')
    with pytest.raises(OnggiError, match="a newer one"):
        pull_here(ends)
    assert record.exists()


def test_what_a_pull_and_a_snapshot_write_is_flushed(ends, monkeypatch):
    teleport_here(ends)
    ends.there("echo 1 >>a.txt; git commit -qam One; echo new >new")
    flushed, fsync = set(), os.fsync

    def noting(descriptor):
        flushed.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", noting)
    pull_here(ends)
    heir = folders.of_snapshot(WORKSPACE)
    folders.hand_on(folders.of_workspace(WORKSPACE), heir)
    written = [ends.local / name for name in ("a.txt", "new", ".git/index", ".git/refs/heads/main")]
    written += [heir, *heir.rglob("*"), *state_directory().glob("pulls/*/0*/blobs/*")]
    assert [path for path in written if path.stat().st_ino not in flushed] == []
