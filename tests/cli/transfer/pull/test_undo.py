"""What `pull --undo` takes back and keeps, and `--redo`."""

import errno
import json
import shutil
from pathlib import Path

import pytest

from onggi.errors import OnggiError, UsageError
from onggi.state import folders
from onggi.transfer.journal import store
from onggi.transfer.pull.apply import tree_writer
from onggi.transfer.pull.undo import redo
from tests.support.pulling import picture, pull, undo
from tests.support.trees import WORKSPACE, ends_fixture  # noqa: F401

WORK = """
    git switch -qc side; echo side >side.txt; git add .; git commit -qm Side; git switch -q main
    echo 1 >>a.txt; git commit -qam One
    echo staged >new.txt; git add new.txt; echo loose >new.txt; rm b.txt; ln -s a.txt link
"""


def test_a_conflict_that_writes_nothing_is_what_an_undo_takes_back(ends):
    ends.teleport()
    ends.there("echo 1 >>a.txt; git commit -qam One")
    pull(ends)
    ends.here("echo mine >b.txt")
    ends.there("rm b.txt")
    before = picture(ends)
    assert list(pull(ends).conflicts) == ["b.txt"]
    undo(ends)
    assert picture(ends) == before
    assert list(pull(ends).conflicts) == ["b.txt"]


@pytest.mark.parametrize("obstacle", ["git switch -qc other", "touch .git/index.lock"])
def test_a_pull_that_was_refused_or_failed_shields_the_one_before_it_once(ends, obstacle):
    ends.teleport()
    ends.there("echo new >new.txt")
    pull(ends)
    ends.there("echo 1 >>a.txt")
    ends.here(obstacle)
    try:
        assert pull(ends).refused
    except OnggiError:
        ends.here("rm .git/index.lock")
    with pytest.raises(UsageError, match="last pull changed nothing"):
        undo(ends)
    assert (ends.local / "new.txt").exists()
    assert undo(ends).deleted == ["new.txt"]


def test_an_undo_keeps_what_it_takes_away_and_is_redone_without_the_workspace(ends):
    ends.teleport()
    ends.there(WORK)
    before = picture(ends)
    pull(ends)
    after = picture(ends)
    shutil.rmtree(ends.remote)
    folders.forget_workspace(WORKSPACE)

    report = undo(ends)
    assert picture(ends) == before
    ends.here("git reflog expire --expire=now --all; git gc -q --prune=now")
    kept = "refs/onggi/kept/undone-1"
    assert all(each in report.to_text() for each in (f"{kept}/heads/side", report.saved))
    shown = f"git show {kept}/heads/side:side.txt {kept}/staged:new.txt"
    assert ends.here(f"{shown}; cat {report.saved}/files/new.txt") == "side\nstaged\nloose\n"

    assert not redo(ends.local).refused
    assert picture(ends) == after
    assert ends.here("git show :new.txt; git for-each-ref refs/onggi") == "staged\n"
    assert not Path(report.saved).exists()
    with pytest.raises(UsageError, match="no undo to redo"):
        redo(ends.local)
    undo(ends)
    assert picture(ends) == before


@pytest.mark.parametrize(
    ("away", "back"),
    [
        ("git switch -q side", "git switch -q main"),
        ("git switch -q other", "git switch -q main"),
        ("git switch -qc new", "git switch -q main"),
        ("git switch -q --detach", "git switch -q main"),
        ("git worktree add -q ../look side", "git worktree remove ../look"),
    ],
)
def test_an_undo_waits_until_the_pulls_branch_is_checked_out_again(ends, away, back):
    ends.here("git switch -qc other; echo other >a.txt; git commit -qam Other; git switch -q main")
    ends.teleport()
    ends.there("git branch side; echo 1 >>a.txt; git commit -qam One")
    pull(ends)
    ends.here(away)
    before = picture(ends)
    with pytest.raises(UsageError, match=r"Nothing was changed.*Switch"):
        undo(ends)
    assert picture(ends) == before
    ends.here(back)
    undo(ends)
    assert ends.here("git status --short; cat a.txt; git switch -q other") == "a\n"
    with pytest.raises(UsageError, match="Switch back to main"):
        redo(ends.local)


def test_a_pull_that_switched_the_branch_is_undone_and_redone(ends):
    ends.teleport()
    ends.there("git switch -qc side; echo 1 >>a.txt; git commit -qam One")
    pull(ends)
    undo(ends)
    assert ends.here("git status --short --branch") == "## main\n"
    redo(ends.local)
    assert ends.here("git status --short --branch") == "## side\n"


def test_several_pulls_are_undone_and_redone_in_order(ends):
    ends.teleport()
    pictures = [picture(ends)]
    for number in range(3):
        ends.there(f"echo {number} >>a.txt; git commit -qam {number}; echo {number} >loose")
        pull(ends)
        pictures.append(picture(ends))
    for expected in reversed(pictures[:-1]):
        undo(ends)
        assert picture(ends) == expected
    for expected in pictures[1:]:
        redo(ends.local)
        assert picture(ends) == expected
    assert pull(ends).to_text() == "Already up to date."


def test_a_redo_keeps_edits_made_since_and_a_saved_file_that_was_changed(ends):
    ends.teleport()
    ends.there("echo theirs | tee a.txt b.txt")
    pull(ends)
    saved = undo(ends).saved
    ends.here(f"echo since >a.txt; echo changed >{saved}/files/b.txt")
    report = redo(ends.local)
    assert list(report.refused) == ["b.txt"]
    kept = f"{report.saved}/files/a.txt {saved}/files/b.txt"
    assert ends.here(f"cat a.txt {kept}") == "theirs\nsince\nchanged\n"
    assert pull(ends).updated == ["b.txt"]


def test_an_interrupted_undo_is_finished_and_no_earlier_pull_goes_with_it(ends, monkeypatch):
    ends.teleport()
    for name in ("first", "second"):
        ends.there(f"touch {name}")
        pull(ends)

    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(tree_writer, "write_files", interrupted)
        with pytest.raises(KeyboardInterrupt):
            undo(ends)
    undo(ends)
    assert ends.here("git status --short") == "?? first\n"


def test_a_pull_that_fills_the_disk_is_undone_and_leaves_nothing(ends, monkeypatch):
    ends.teleport()
    ends.there("echo 1 >>a.txt; mkdir -p new/deep; seq 9999 >new/deep/large")
    before, copy = picture(ends), shutil.copyfile

    def filling(source, target, **options):
        if Path(target).is_relative_to(ends.local / "new"):
            Path(target).write_text("1\n")
            raise OSError(errno.ENOSPC, "No space left on device")
        return copy(source, target, **options)

    monkeypatch.setattr(shutil, "copyfile", filling)
    with pytest.raises(OnggiError, match=r"No space left.*--undo"):
        pull(ends)
    undo(ends)
    assert picture(ends) == before
    monkeypatch.setattr(shutil, "copyfile", copy)
    assert pull(ends).created == ["new/deep/large"]


def test_a_journal_of_the_first_format_is_undone_and_redone(ends):
    """Its entries had fewer keys, and an undo's held what it took away."""
    ends.teleport()
    pictures = [picture(ends)]
    for number in range(2):
        ends.there(f"echo {number} >>a.txt; git commit -qam {number}; echo {number} >loose")
        pull(ends)
        pictures.append(picture(ends))
    saved = undo(ends).saved
    for folder in store.listed(store.folder_of(ends.local)):
        entry = json.loads((folder / "entry.json").read_text())
        if entry["undoes"]:
            for path, name in store.contents(entry["before"]["files:"]).items():
                Path(saved, "files", path).rename(folder / "blobs" / name)
        del entry["exchanged"]["name"]
        old = ("format", "exchanged", "before", "after", "taken", "base", "modes", "undoes")
        (folder / "entry.json").write_text(json.dumps({key: entry[key] for key in old}))
    (path,) = folders.of_workspace(WORKSPACE).glob("*.json")
    record = json.loads(path.read_text())
    del record["origin"]
    path.write_text(json.dumps(record))

    redo(ends.local)
    assert picture(ends) == pictures[2]
    undo(ends)
    undo(ends)
    assert picture(ends) == pictures[0]
    pull(ends)
    ends.teleport()
    ends.assert_same()
