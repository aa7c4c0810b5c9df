"""Pulling a workspace and its forks into one tree loses nothing and doubles nothing."""

import shutil
import uuid

import pytest

from onggi.state import folders
from onggi.transfer.baseline.record import Baseline
from onggi.transfer.pull import fork_points, operation, undo
from tests.support.trees import ends_fixture  # noqa: F401

COMMIT = "git add -A && git -c user.name=A -c user.email=a@a.test commit -qm"


class Family:
    """Its members all have one path in the sandbox, so each takes its turn at that place."""

    def __init__(self, ends):
        self.ends = ends
        self.original = self._present = str(uuid.uuid4())
        self.teleport(self.original)

    def fork(self, source):
        self._enter(source)
        fork = str(uuid.uuid4())
        folders.hand_on(folders.of_workspace(source), folders.of_workspace(fork))
        shutil.copytree(self.ends.sandbox, self.ends.sandbox.with_name(fork), symlinks=True)
        fork_points.mark(self.ends.ssh, self._enter(fork), fork, [source])
        return fork

    def there(self, member, script):
        self._enter(member)
        return self.ends.there(script)

    def pull(self, member):
        return operation.pull(self.ends.ssh, self._enter(member))

    def teleport(self, member):
        self._enter(member)
        self.ends.send(self.ends.survey(), member)

    def _enter(self, member):
        if member != self._present:
            self.ends.sandbox.rename(self.ends.sandbox.with_name(self._present))
            self.ends.sandbox.with_name(member).rename(self.ends.sandbox)
            self._present = member
        return next(iter(Baseline.all_of(member)), None)


@pytest.fixture
def family(ends):
    return Family(ends)


@pytest.mark.parametrize("fork_first", [False, True])
@pytest.mark.parametrize("save", ["true", COMMIT], ids=["dirty", "committed"])
def test_work_from_before_the_fork_arrives_once(ends, family, save, fork_first):
    original = family.original
    family.there(original, f"seq 9 >>a.txt; seq 9 >new.txt; rm b.txt; {save} Shared")
    fork = family.fork(original)
    family.there(original, f"sed -i s/1/original/ a.txt new.txt; {save} Original")
    family.there(fork, f"echo fork | tee -a a.txt new.txt; {save} Fork")

    for member in (fork, original) if fork_first else (original, fork):
        report = family.pull(member)
        assert (report.conflicts, report.refused) == ({}, {})

    both = "original\n2\n3\n4\n5\n6\n7\n8\n9\nfork\n"
    assert ends.here("cat a.txt new.txt; ls") == f"a\n{both}{both}a.txt\nnew.txt\nsrc\n"
    if save == COMMIT:
        assert ends.here("git status --short") == ""
        subjects = ends.here("git log --format=%s").split("\n")
        assert [subjects.count(each) for each in ("Shared", "Original", "Fork")] == [1, 1, 1]
    for member in (original, fork):
        assert family.pull(member).to_text() == "Already up to date."
        family.teleport(member)
        ends.assert_same()


def test_a_fork_alone_brings_all_the_shared_work_and_an_undo_gives_it_up(ends, family):
    family.there(family.original, "echo shared >new.txt")
    first, second = family.fork(family.original), family.fork(family.original)
    family.there(second, "echo second >>new.txt")
    assert family.pull(first).created == ["new.txt"]
    assert family.pull(second).updated == ["new.txt"]

    undo.undo(ends.local)
    undo.undo(ends.local)

    assert family.pull(second).created == ["new.txt"]
    assert ends.here("cat new.txt") == "shared\nsecond\n"


def test_shared_work_that_was_taken_back_stays_away(ends, family):
    family.there(family.original, "echo shared | tee a.txt dropped-here dropped-there")
    fork = family.fork(family.original)
    family.there(fork, "git checkout a.txt; rm dropped-there")
    family.pull(family.original)
    ends.here("rm dropped-here")

    assert not family.pull(fork).conflicts
    assert ends.here("git status --short") == ""

    ends.here("echo shared | tee a.txt dropped-there")
    assert family.pull(fork).to_text() == "Already up to date."


def test_a_fork_starts_from_what_was_last_exchanged(ends, family):
    family.there(family.original, "echo pulled >a.txt")
    family.pull(family.original)
    fork = family.fork(family.original)
    ends.here("echo later >a.txt")

    assert family.pull(fork).to_text() == "Already up to date."
    family.teleport(fork)

    assert family.there(fork, "cat a.txt") == "later\n"
    assert family.there(family.original, "cat a.txt") == "pulled\n"
