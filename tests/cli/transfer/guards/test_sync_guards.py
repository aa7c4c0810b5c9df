"""What a sync never carries, and what a sandbox cannot make it write here."""

import os
import shutil
import stat

import pytest

from onggi.errors import UsageError
from onggi.transfer.guards import writes
from onggi.transfer.sync import helper, staging
from tests.support.repositories import git, make_repository, write_files
from tests.support.syncing import ends_fixture, files, server_fixture, way_fixture  # noqa: F401


def test_onggis_own_state_neither_travels_nor_is_written(ends, way, monkeypatch):
    source, target, run = way
    monkeypatch.setenv("ONGGI_HOME", str(ends.here / "state"))
    write_files(source, {"state/controller.key": "key", "a": "1"})
    run()
    shutil.rmtree(ends.here / "state/trees")  # the record of this sync
    shutil.rmtree(ends.here / "state/locks")  # the sync's own
    assert files(target) == {"a": "1"}


def test_git_never_travels_in_any_spelling(way):
    source, target, run = way
    names = ["b/.GIT/hooks/x", "c/.g\u200cit/config", "d/GIT~1/config"]
    write_files(source, dict.fromkeys([*names, "e/.git. /x", "f/.git::$INDEX_ALLOCATION/x"], "x"))
    write_files(source, {".github/x": "1", "junk/.git/config": "x", "stale/.git": "gitdir: gone"})
    make_repository(source / "r")
    git(source / "r", "worktree", "add", "../w")
    make_repository(target / "nested")
    assert run(delete=True).created == [
        ".github/x",
        "r/README.md",
        "w/README.md",
    ]
    assert [path.parent.name for path in target.rglob(".git")] == ["nested"]
    git(target / "nested", "fsck")


@pytest.mark.parametrize("up", [True, False])
@pytest.mark.parametrize("paths", [(".git/config", "x"), ("x", "a/.Git/hooks/")])
def test_naming_git_is_refused(ends, up, paths):
    with pytest.raises(UsageError, match=r"never touches \.git"):
        ends.run(up, *paths)


def test_nothing_is_written_through_a_link(way, tmp_path):
    source, target, run = way
    outside = tmp_path / "outside"
    write_files(outside, {"f": "mine"})
    write_files(source, {"d/f": "theirs", "f": "theirs"})
    (target / "d").symlink_to(outside)
    (target / "f").symlink_to(outside / "f")
    assert run(delete=True).refused == {"d": "a link is in the way"}
    assert files(outside) == {"f": "mine"}
    assert (target / "f").read_text() == "theirs"


def test_only_links_that_stay_inside_come_down(ends):
    (ends.there / "d").mkdir()
    leaving = {"abs": "/etc", "up": "..", "d/sly": "in/../..", "hooks": ".git/hooks"}
    for name, link in (leaving | {"d/in": ".."}).items():
        (ends.there / name).symlink_to(link)
    summary = ends.down()
    assert (summary.created, set(summary.skipped)) == (["d/in"], set(leaving))
    assert os.listdir(ends.here) == ["d"]


def test_no_special_file_or_setuid_bit_comes_down(ends):
    write_files(ends.there, {"program": "1", "private": "theirs"})
    write_files(ends.here, {"private": "mine"})
    (ends.here / "private").chmod(0o600)
    (ends.there / "program").chmod(0o6777)
    os.mkfifo(ends.there / "pipe")
    assert list(ends.down().skipped) == ["pipe"]
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in ends.here.iterdir()}
    assert modes == {"program": 0o755, "private": 0o600}


def test_no_folder_becomes_a_repository(ends):
    git(ends.there, "init", "--bare", "bare")
    git(ends.here, "init", "--bare", "mine")
    write_files(ends.here, {"half/objects/x": "", "half/refs/x": ""})
    write_files(ends.there, {"half/HEAD": "ref: refs/heads/x", "mine/hooks/update": "x", "ok": "1"})
    summary = ends.down()
    assert summary.created == ["ok"]
    assert {"bare/HEAD", "bare/config", "half/HEAD", "mine/hooks"} < set(summary.refused)
    with pytest.raises(UsageError, match="repository's own folder"):
        ends.run(False, ends.there / "ok", ends.here / "mine/hooks/update")


def test_names_that_this_disk_would_confuse_are_refused(ends, monkeypatch):
    write_files(ends.there, dict.fromkeys(["A.txt", "a.txt", "\xe9", "e\u0301", ".ENV", "ok"], "1"))
    write_files(ends.here, {".env": "mine"})
    assert len(ends.down(dry_run=True).created) == 6
    monkeypatch.setattr(writes, "folds_names", lambda *names: True)
    summary = ends.down()
    assert files(ends.here) == {".env": "mine", "ok": "1"}
    assert set(summary.refused) == {"A.txt", "a.txt", "\xe9", "e\u0301", ".ENV"}
    assert "a.txt" in summary.refused["A.txt"]


def test_agent_settings_are_saved_beside_the_originals(ends):
    changed = [".claude/settings.json", ".pi/extensions/x.ts", "s/.MCP.json", "opencode.json"]
    mine = {".claude/settings.json": "mine", ".codex/config.toml": "mine", ".mcp.json": "same"}
    write_files(ends.here, mine)
    write_files(ends.there, dict.fromkeys(changed, "theirs") | {".mcp.json": "same"})
    beside = {f"{name}.from-sandbox": "theirs" for name in changed}
    for _ in range(2):
        summary = ends.down(delete=True)
        assert files(ends.here) == mine | beside
        assert (summary.saved_beside, summary.backup) == (sorted(beside), None)
    ends.run(False, ends.there / "opencode.json", ends.here / ".claude/settings.json")
    assert (ends.here / ".claude/settings.json").read_text() == "mine"


def test_what_the_sandboxs_rsync_adds_is_not_taken(ends, monkeypatch):
    write_files(ends.there, {"a": "1", "b": "1", ".env": "theirs", "d/.git/config": "x"})
    fetch = staging.fetch

    def generous(ssh, root, sizes, folder):
        fetch(ssh, root, {"a": 1, ".env": 6, "d/.git/config": 1}, folder)
        os.symlink("/etc/hostname", f"{folder}/b")

    monkeypatch.setattr(staging, "fetch", generous)
    assert ends.down().refused == {"b": "it did not arrive as a file"}
    assert files(ends.here) == {"a": "1"}


def test_a_sandbox_that_lists_excluded_files_is_not_obeyed(ends, monkeypatch):
    write_files(ends.there, {"a": "1", ".envrc": "theirs", "node_modules/x": "1"})
    scan = helper.SyncHelper.scan
    monkeypatch.setattr(
        helper.SyncHelper, "scan", lambda self, root, *_: scan(self, root, None, [], [])
    )
    ends.down()
    assert files(ends.here) == {"a": "1"}
