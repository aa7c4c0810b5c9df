"""A sandbox cannot choose, by a `.gitignore` or by its index, which local files go up next."""

import sys

import pytest

from onggi.state import unignored
from onggi.transfer.pull.apply import tree_writer
from onggi.transfer.push.survey import survey
from onggi.transfer.sync.operation import Request, sync
from tests.support.pulling import pull, sync_tree, undo
from tests.support.trees import (
    WORKSPACE,
    ends_fixture,  # noqa: F401
)

PRIVATE = ["key.db", "keys/deep/one", "own/"]


@pytest.fixture
def sent(ends, monkeypatch):
    monkeypatch.setattr("onggi.connection.helper.SANDBOX_PYTHON", sys.executable)
    ends.here("""
        printf '*.db\\nkeys/\\nown/\\ncache/\\n' >.gitignore; git add .; git commit -qm Ignore
        mkdir -p keys/deep cache; git init -q own
        echo secret | tee key.db keys/deep/one own/file >cache/file
        git -C own add .; git -C own commit -qm Own
    """)
    ends.teleport()
    return ends


def offered(ends, *includes):
    return survey(ends.local, allow_dirty=True, force=False, includes=includes)


def sync_down(ends):
    return sync(ends.ssh, WORKSPACE, Request(False, f"{ends.remote}/", f"{ends.local}/"))


@pytest.mark.parametrize("bring", [pull, sync_down])
def test_what_a_sandbox_stops_ignoring_is_named_and_stays_here(sent, bring, capsys):
    sent.there("echo cache/ >.gitignore")
    bring(sent)
    told = capsys.readouterr().err
    assert all(name.rstrip("/") in told for name in PRIVATE)
    assert "cache" not in told
    assert offered(sent).held_back == PRIVATE
    sent.teleport()
    sync_tree(sent, up=True)
    assert sent.there("grep -rl secret . || true") == ""
    assert offered(sent, "keys/").included == ["keys/deep/one"]
    sent.here("git add key.db")
    assert "key.db" in offered(sent).files
    assert sync_tree(sent, up=True).created == ["key.db"]


def test_an_excludes_file_inside_the_tree_is_watched_too(ends):
    ends.here("""
        echo '*.db' >rules; git add rules; git commit -qm Rules
        git config core.excludesFile rules; echo secret >key.db
    """)
    ends.teleport()
    ends.there(": >rules")
    pull(ends)
    assert offered(ends).held_back == ["key.db"]


def test_a_later_pull_neither_stages_nor_releases_them(sent):
    sent.there("git rm -q .gitignore; mkdir keys; echo theirs >keys/new")
    pull(sent)
    sent.there("echo other >key.db; git add key.db; echo x >.gitignore")
    pull(sent)
    found = offered(sent)
    assert found.held_back == ["cache/file", *PRIVATE]
    assert "keys/new" in found.files
    undo(sent)
    undo(sent)
    assert unignored.recorded() == set()


def test_a_crash_after_the_rules_changed_exposes_nothing(sent, monkeypatch):
    def crash(*arguments):
        raise KeyboardInterrupt

    sent.there("git rm -q .gitignore")
    with monkeypatch.context() as patch:
        patch.setattr(tree_writer, "write_section", crash)
        with pytest.raises(KeyboardInterrupt):
            pull(sent)
    assert sync_tree(sent, up=True).created == []
    pull(sent)
    assert offered(sent).held_back == ["cache/file", *PRIVATE]


@pytest.mark.parametrize(
    ("entry", "path"),
    [("160000,$(git rev-parse @)", "own"), ("100644,$(git rev-parse :a.txt)", "own/x")],
)
def test_a_sandbox_cannot_stage_an_ignored_repository(sent, entry, path):
    sent.there(f"git update-index --add --cacheinfo {entry},{path}")
    assert f"{path} (staged)" in pull(sent).skipped
    assert sync_tree(sent, up=True).created == []
    assert list(offered(sent).repositories) == [""]
