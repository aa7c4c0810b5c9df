"""A merge that a pull leaves under way can be aborted with git, and nothing is lost by that."""

import pytest

from onggi.errors import OnggiError
from tests.cli.workspaces.test_unpulled import examine
from tests.support.pulling import picture, pull, undo
from tests.support.trees import ends_fixture  # noqa: F401

STATUS = "git status --short"
OFFERS = "git branch --format='%(refname:short)' --list '*from-sandbox*'"


@pytest.fixture(name="rivals")
def rivals_fixture(ends):
    """The commits conflict in a.txt, and the workspace's also changes src/c.txt."""
    ends.teleport()
    ends.here("echo mine >a.txt; git commit -qam Mine")
    ends.there("echo theirs | tee a.txt >src/c.txt; git commit -qam Theirs")
    return ends


@pytest.mark.parametrize(
    ("work", "named"),
    [
        ("echo work | tee b.txt >feature.py; git add .", "b.txt, feature.py"),
        ("echo work >feature.py; git add -N .", "feature.py"),
        ("echo work >>src/c.txt", "src/c.txt"),
        ("echo work >>a.txt", "a.txt"),
    ],
)
def test_no_merge_is_begun_over_work_that_an_abort_would_lose(rivals, work, named):
    rivals.here(work)
    before, status = picture(rivals), rivals.here(STATUS)
    assert f"work in {named}; commit or stash" in pull(rivals).refused["./ (files)"]
    assert (picture(rivals)[0], rivals.here(STATUS)) == (before[0], status)
    assert not (rivals.local / ".git/MERGE_HEAD").exists()
    undo(rivals)
    assert picture(rivals) == before
    pull(rivals)
    rivals.here("git add .; git stash -q")
    assert not pull(rivals).refused
    assert rivals.here(f"{STATUS}; {OFFERS}") == "UU a.txt\nM  src/c.txt\nmain-from-sandbox\n"


def test_other_work_outlives_an_abort_and_an_undo(rivals):
    rivals.here("echo work | tee b.txt >feature.py")
    rivals.there("echo later >>src/c.txt; echo new >new.py; git add new.py")
    before = picture(rivals)
    report = pull(rivals)
    assert set(report.skipped) == {"src/c.txt", "new.py (staged)"}
    assert "a.txt" not in report.merged + report.updated
    rivals.here("git merge --abort")
    assert rivals.here(STATUS) == " M b.txt\n?? feature.py\n?? new.py\n"
    undo(rivals)
    assert picture(rivals) == before


def test_the_workspaces_uncommitted_work_follows_the_merge_commit(rivals):
    rivals.there("echo later >>src/c.txt; echo new >new.py; git add new.py")
    pull(rivals)
    rivals.here("echo both >a.txt; git add a.txt; git commit -q --no-edit")
    assert rivals.here("git show HEAD:src/c.txt; git ls-files new.py") == "theirs\n"
    assert not pull(rivals).conflicts
    assert rivals.here(f"{STATUS}; cat src/c.txt") == "A  new.py\n M src/c.txt\ntheirs\nlater\n"
    rivals.teleport()
    rivals.assert_same()


@pytest.mark.parametrize(
    "then", ["", "git checkout -q .; git clean -qfd; git branch -qD main-from-sandbox"]
)
def test_an_aborted_merge_is_offered_again(rivals, then):
    rivals.there("echo edit >b.txt; echo new >new.py")
    pull(rivals)
    under_way = picture(rivals)
    assert "still under way" in pull(rivals).conflicts["the last pull's merge"]
    assert picture(rivals) == under_way
    rivals.here(f"git merge --abort; {then}")
    if then:
        assert examine(rivals).unpulled == ["1 commit on main", "b.txt", "new.py"]
        with pytest.raises(OnggiError, match="changed both here and in the workspace"):
            rivals.teleport()
    assert set(pull(rivals).conflicts) == {"main", "a.txt"}
    assert picture(rivals) == under_way

    rivals.here("git merge --abort")
    rivals.there("echo further >b.txt; git commit -qam Further")
    rivals.here("git checkout -q b.txt")
    assert set(pull(rivals).conflicts) == {"main", "a.txt"}
    assert rivals.here(f"{OFFERS}; cat b.txt") == "main-from-sandbox\nfurther\n"


def test_a_merge_that_was_committed_and_then_flattened_is_not_offered_again(rivals):
    pull(rivals)
    rivals.here("""
        echo both >a.txt; git commit -qa --no-edit
        git reset -q --soft HEAD^; git commit -qm Flat
    """)
    assert pull(rivals).to_text() == "Already up to date."
    rivals.teleport()
    rivals.assert_same()


def test_a_commit_that_was_pulled_and_dropped_counts_once(ends):
    ends.teleport()
    ends.there("git commit -q --allow-empty -m Theirs")
    pull(ends)
    ends.here("git reset -q --hard HEAD^")
    assert examine(ends).discarded == ["1 commit on main"]
