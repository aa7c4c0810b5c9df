"""Sync and teleport compare with one and the same state last exchanged."""

import sys

import pytest

from onggi.errors import OnggiError
from onggi.transfer.locks import exclusive
from tests.support.pulling import sync_tree
from tests.support.trees import ends_fixture  # noqa: F401


@pytest.fixture
def sent(ends, monkeypatch):
    monkeypatch.setattr("onggi.connection.helper.SANDBOX_PYTHON", sys.executable)
    ends.teleport()
    return ends


@pytest.mark.parametrize("up", [True, False])
def test_an_edit_after_a_sync_is_no_conflict(sent, up):
    edit = sent.here if up else sent.there
    edit("echo 1 | tee a.txt run > back; chmod +x run; ln -s a.txt link; rm b.txt")
    sync_tree(sent, up=up, delete=True)
    sent.here("echo 2 | tee a.txt > run; echo b > b.txt; ln -sfn run link; rm back")
    sent.teleport()
    sent.assert_same()
    assert sent.there("cat a.txt b.txt link") == "2\nb\n2\n"


def test_work_done_there_after_a_sync_is_still_a_conflict(sent):
    sent.here("echo 1 > a.txt")
    sync_tree(sent, up=True)
    sent.there("echo a > a.txt")  # as the teleport left it
    sent.here("echo 2 > a.txt")
    with pytest.raises(OnggiError, match=r"  a\.txt"):
        sent.teleport()
    assert sync_tree(sent, up=True).conflicts == ["a.txt"]


def test_a_teleport_leaves_the_ignored_files_that_a_sync_sent(sent):
    sent.here("echo data > .gitignore; mkdir .codex; touch data .codex/auth.json")
    assert list(sync_tree(sent, up=True, include_ignored=True).held_back) == [".codex/auth.json"]
    sent.teleport()
    assert (sent.remote / "data").exists()


def test_a_sync_is_refused_while_another_transfer_runs(sent):
    with exclusive(sent.local), pytest.raises(OnggiError, match="under way"):
        sync_tree(sent, up=False)
