"""Git tidies a repository in the background whenever it likes, and so during a teleport too."""

import os

import pytest

from onggi.transfer.push.prefetch import Prefetch
from onggi.transfer.push.sender import send
from tests.support.repositories import commit
from tests.support.trees import WORKSPACE, ends_fixture  # noqa: F401

GC = "git gc -q --prune=now"


@pytest.mark.parametrize("moment", ["scandir", "open"])
def test_objects_may_be_packed_while_they_are_being_listed_or_read(ends, monkeypatch, moment):
    owner = os if moment == "scandir" else type(ends.local)
    original, collected = getattr(owner, moment), []

    def after_gc(path, *arguments, **options):
        if "/.git/objects/" in str(path) and not collected:
            collected.append(ends.here(GC))
        return original(path, *arguments, **options)

    monkeypatch.setattr(owner, moment, after_gc)
    ends.teleport()
    assert collected
    ends.assert_same()


def test_a_gc_may_run_between_any_two_of_a_teleports_steps(ends):
    for files in ({"first": "1"}, {"second": "2"}):
        commit(ends.local, files, "More")
        with Prefetch(ends.survey()) as ahead:
            ends.here(GC)
            ahead.start()
            ends.here("git repack -adfq; git pack-refs --all")
            send(ahead, ends.ssh, WORKSPACE, str(ends.remote))
        ends.assert_same()
        ends.there(GC)
