"""Pulls from a workspace that cloned the repository itself, as with `teleport --git-repo`."""

import pytest

from onggi.errors import UsageError
from onggi.transfer.baseline.record import Baseline
from onggi.transfer.pull.first_baseline import adopt
from tests.support.pulling import picture, pull, undo
from tests.support.trees import (
    WORKSPACE,
    ends_fixture,  # noqa: F401
)


def clone(ends, options=""):
    ends.here(f"git clone -q {options} file://$PWD '{ends.remote}'")


def first_pull(ends):
    adopt(ends.ssh, WORKSPACE, str(ends.remote), ends.local)
    return pull(ends)


@pytest.mark.parametrize("options", ["", "--depth 1"])
def test_work_in_a_clone_merges_with_work_here(ends, options):
    ends.here("""
        seq 20 >lines; ln -s a.txt link; touch empty; chmod +x b.txt; git add .; git commit -qm L
    """)
    clone(ends, options)
    ends.there("echo 1 >>a.txt; git commit -qam One; sed -i 19d lines; echo n >new; git add new")
    ends.here("git rm -q link b.txt empty; git commit -qm Mine; sed -i 2d lines")
    before = picture(ends)
    report = first_pull(ends)
    assert (report.created, report.updated, report.merged) == (["new"], ["a.txt"], ["lines"])
    assert (report.conflicts, report.refused) == ({}, {})
    assert ends.here("git status --porcelain; wc -l <lines") == " M lines\nA  new\n18\n"
    assert {"One", "Mine"} <= set(ends.here("git log --format=%s").split())
    assert pull(ends).to_text() == "Already up to date."
    undo(ends)
    assert picture(ends) == before
    pull(ends)
    ends.teleport()
    view = "git status --porcelain; git rev-parse HEAD; cat lines"
    assert ends.there(view) == ends.here(view)


def test_a_clone_here_that_is_behind_catches_up_and_keeps_its_branch(ends):
    ends.here("echo newer >b.txt; git commit -qam Newer")
    clone(ends)
    ends.here("git reset -q --hard HEAD~")
    ends.there("git switch -qc fix; git branch -qD main; echo 1 >>a.txt; git commit -qam One")
    first_pull(ends)
    view = "git status --porcelain; git branch; cat a.txt b.txt"
    assert ends.here(view) == "* fix\n  main\na\n1\nnewer\n"


def test_an_unrelated_repository_is_left_alone(ends):
    clone(ends)
    ends.here("git switch -q --orphan other; git commit -qm Other --allow-empty")
    with pytest.raises(UsageError, match="shares no commit"):
        first_pull(ends)
    assert Baseline.all_of(WORKSPACE) == []
