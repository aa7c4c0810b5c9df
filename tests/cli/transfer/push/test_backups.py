"""A teleport keeps work that was made in the workspace, even if the laptop has discarded it."""

import os
from pathlib import Path

import pytest

from tests.support.pulling import pull, sync_tree
from tests.support.trees import ends_fixture  # noqa: F401


def kept(ends, capsys):
    """Teleports, and gives the place that is named for each thing."""
    capsys.readouterr()
    ends.teleport()
    said = capsys.readouterr().err
    assert "0 files" not in said
    lines = said.partition("30 days:\n")[2].splitlines()
    return dict(line.strip().split(": ") for line in lines)


@pytest.mark.parametrize("between", [False, True])
@pytest.mark.parametrize("discard", ["git stash -qu", "git reset -q --hard; git clean -qfd"])
def test_files_that_were_pulled_and_discarded_are_kept(ends, capsys, discard, between):
    ends.teleport()
    ends.there("echo staged | tee b.txt >a.txt; git add .; echo edit >b.txt; echo new >new.py")
    pull(ends)
    if between:
        assert not kept(ends, capsys)
    ends.here(discard)
    assert {name: Path(place).read_text() for name, place in kept(ends, capsys).items()} == {
        "a.txt": "staged\n",
        "b.txt": "edit\n",
        "b.txt (staged)": "staged\n",
        "new.py": "new\n",
    }
    ends.assert_same()


def test_files_that_came_by_sync_down_are_kept_too(ends, capsys):
    ends.teleport()
    ends.there("echo edit >a.txt; echo new >new.py")
    sync_tree(ends, up=False)
    ends.here("echo mine >mine.py")
    sync_tree(ends, up=True)
    ends.here("git reset -q --hard; git clean -qfd")
    contents = {name: Path(place).read_text() for name, place in kept(ends, capsys).items()}
    assert contents == {"a.txt": "edit\n", "new.py": "new\n"}
    ends.assert_same()


def test_a_commit_is_kept_until_it_is_old(ends, capsys):
    ends.teleport()
    ends.there("echo theirs >a.txt; git commit -qam Theirs")
    pull(ends)
    ends.here("git commit -q --allow-empty -m Mine")
    assert not kept(ends, capsys)
    ends.here("git reset -q --hard HEAD~2")
    ((name, ref),) = kept(ends, capsys).items()
    assert (name, ends.there(f"git show {ref}:a.txt")) == ("main", "theirs\n")
    assert not pull(ends).skipped
    (folder,) = ends.sandbox.rglob("replaced.v1/*")
    os.utime(folder, (0, 0))
    ends.teleport()
    assert (folder.exists(), ends.there("git for-each-ref refs/onggi")) == (False, "")


def test_the_laptops_own_work_and_a_file_that_only_grew_are_not_kept(ends, capsys):
    ends.here("git commit -q --allow-empty -m Mine; echo mine >a.txt")
    ends.teleport()
    ends.there("echo new >new.py; git branch side HEAD^")
    pull(ends)
    ends.here("git reset -q --hard HEAD^; echo more >>new.py")
    assert not kept(ends, capsys)
