"""Whole syncs, over real ssh and rsync, to a folder that stands for the sandbox."""

import os
import random
import shutil
import stat
import sys
import tempfile
from pathlib import Path

import pytest

from onggi.errors import OnggiError, UsageError
from onggi.ssh import Ssh
from onggi.sync import copying, guarding, remote
from onggi.sync.transfer import Request, sync
from tests.support.repositories import commit, git, make_repository, write_files
from tests.support.ssh_server import SshServer
from tests.support.waiting import eventually

RSYNC = shutil.which("rsync")
AWKWARD = [
    *("a b", "it's", '"q"', "$(touch x)", "-n", "#c", ";c", "*", "[a]", "back\\slash", "a\\*b"),
    *("new\nline", "\x1b[31m", "é", "%h", ":(top)x", " lead", "trail ", "d i?r/f", "~", "c\r"),
    os.fsdecode(b"\xff"),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = SshServer(tmp_path_factory.mktemp("ssh"))
    yield server
    server.close()


class Ends:
    def __init__(self, server, folder):
        self.server = server
        self.here = folder / "it's: here"
        self.there = server.home / f"{folder.name} $t'here*"
        self.here.mkdir()
        self.there.mkdir()

    def run(self, up, source, target, **options):
        request = Request(up, str(source), str(target), **options)
        return sync(Ssh(self.server.access), "workspace", request)

    def up(self, **options):
        return self.run(True, f"{self.here}/", self.there.name, **options)

    def down(self, **options):
        return self.run(False, f"~/{self.there.name}/", self.here, **options)

    def repository(self, files):
        self.here.rmdir()
        make_repository(self.here, files)


@pytest.fixture
def ends(server, tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "PYTHON", sys.executable)
    monkeypatch.setenv("ONGGI_HOME", str(tmp_path / "onggi"))
    yield Ends(server, tmp_path)
    for program in server.programs.iterdir():
        program.unlink()


@pytest.fixture(params=["up", "down"])
def way(request, ends):
    """The source, the target and the sync between them."""
    return (
        (ends.here, ends.there, ends.up)
        if request.param == "up"
        else (ends.there, ends.here, ends.down)
    )


def files(folder):
    found = {str(path.relative_to(folder)): path for path in Path(folder).rglob("*")}
    return {
        name: path.read_bytes().decode()
        for name, path in found.items()
        if path.is_file() and not name.startswith(".git/")
    }


def script(path, text):
    path.write_text(f"#!/bin/bash\n{text}\n")
    path.chmod(0o755)


@pytest.mark.parametrize("old", [False, True])
def test_any_name_arrives_and_prints_as_text(way, old, tmp_path, monkeypatch):
    source, target, run = way
    if old:
        refuse = '[[ "$*" =~ --(info|mkpath|protect-args|secluded-args|zc) ]] && exit 1'
        script(tmp_path / "rsync", f'{refuse}\nexec {RSYNC} --protocol=29 --old-args "$@"')
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    content = {name: ascii(name) for name in AWKWARD}
    write_files(source, content)
    summary = run()
    assert files(target) == content
    assert summary.created == sorted(AWKWARD)
    assert summary.to_text("here").replace("\n", "").isprintable()


@pytest.mark.parametrize("up", [True, False])
@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("d", "x/y", "x/y/d/f"),
        ("d/", "x/y", "x/y/f"),
        ("d/.", "x/", "x/f"),
        ("d/f", "x/y", "x/y"),
        ("d/f", "x/y/", "x/y/f"),
        ("d/f", "", "f"),
    ],
)
def test_trailing_slashes_mean_what_they_do_to_rsync(ends, up, source, target, expected):
    start, end = (ends.here, ends.there) if up else (ends.there, ends.here)
    write_files(start, {"d/f": "1", "sibling": "2"})
    ends.run(up, f"{start}/{source}", f"{end}/{target}" if target else end)
    assert files(end) == {expected: "1"}


def test_what_is_overwritten_or_deleted_is_kept(way):
    source, target, run = way
    write_files(source, {"a": "new", "same": "1", "was-file/f": "1", "was-folder": "1"})
    lost = {"a": "mine", "d/stray": "2", "was-file": "3", "was-folder/f": "4"}
    write_files(target, lost | {"same": "1"})
    summary = run(delete=True)
    assert files(target) == files(source)
    assert not (target / "d").exists()
    assert files(summary.backup) == lost
    assert summary.backup in summary.to_text("here")
    assert not Path(summary.backup).is_relative_to(target)


def test_only_edits_at_the_target_since_the_last_sync_are_conflicts(way):
    source, target, run = way
    write_files(source, dict.fromkeys(["both", "gone", "source", "target", "alike"], "start"))
    run()
    for folder in (source, target):
        write_files(folder, {"alike": "agreed"})
    os.utime(target / "alike", (1, 1))
    run()
    write_files(source, dict.fromkeys(["both", "source", "alike"], "the source's"))
    edits = dict.fromkeys(["both", "gone", "target"], "my edit")
    write_files(target, edits)
    (source / "gone").unlink()
    assert run(delete=True, dry_run=True).conflicts == sorted(edits)
    summary = run(delete=True)
    assert summary.conflicts == sorted(edits)
    assert edits.items() <= files(summary.backup).items()
    write_files(source, {"both": "once more"})
    assert run().conflicts == []


def test_backups_work_from_another_disk(ends, monkeypatch):
    write_files(ends.here, {"a": "mine"})
    write_files(ends.there, {"a": "theirs"})
    with tempfile.TemporaryDirectory(dir="/dev/shm") as state:
        monkeypatch.setenv("ONGGI_HOME", state)
        assert files(ends.down().backup) == {"a": "mine"}
    assert files(ends.here) == {"a": "theirs"}


def test_a_change_of_equal_size_within_one_second_is_seen(way):
    source, target, run = way
    for folder, text in ((source, "new"), (target, "old")):
        write_files(folder, {"a": text})
        os.utime(folder / "a", (1000, 1000))
    assert run().updated == ["a"]
    assert files(target) == {"a": "new"}


def test_unchanged_files_do_not_cross_again(ends):
    data = random.Random(1).randbytes(1 << 20)
    write_files(ends.there, {"big": data, "small": "1"})
    write_files(ends.here, {"big": data})
    os.utime(ends.here / "big", (1, 1))
    before = ends.server.bytes_down
    summary = ends.down()
    assert (summary.created, summary.updated, summary.backup) == (["small"], [], None)
    assert ends.server.bytes_down - before < len(data) / 10


def test_only_the_difference_goes_up(ends):
    data = random.Random(1).randbytes(1 << 20)
    write_files(ends.there, {"big": data})
    write_files(ends.here, {"big": data + b"more"})
    before = ends.server.bytes_up
    ends.up()
    assert (ends.there / "big").read_bytes() == data + b"more"
    assert ends.server.bytes_up - before < len(data) / 10


def test_a_dry_run_changes_nothing(way):
    source, target, run = way
    write_files(source, {"a": "new", "b": "1"})
    write_files(target, {"a": "older", "c": "1"})
    summary = run(dry_run=True, delete=True)
    assert (summary.created, summary.updated, summary.deleted) == (["b"], ["a"], ["c"])
    assert files(target) == {"a": "older", "c": "1"}


def test_excluded_and_ignored_files_neither_travel_nor_go(ends, way):
    source, target, run = way
    ignore = {".gitignore": "data/\n!t/data/\n*.out\n"}
    ends.repository(ignore)
    write_files(ends.there, ignore)
    write_files(ends.here, {"tracked.out": "1"})
    git(ends.here, "add", "--force", "tracked.out")
    hidden = [".env", "s/.env.local", "node_modules/x", "s/a.log", "data/x", "a.out", "s/my.bak"]
    travels = {"t/data/x": "1", "tracked.out": "changed", "build": "a file"}
    write_files(source, travels | dict.fromkeys(hidden, "source"))
    stays = {f"other/{name}": "target" for name in hidden} | {".env": "target"}
    write_files(target, stays)
    summary = run(delete=True, excludes=["*.bak"])
    assert files(target) == ignore | travels | stays
    assert {".env", "data", "node_modules"} < set(summary.left_out)
    run(delete=True, include_ignored=True, excludes=["*.bak"])
    assert files(target) == ignore | travels | stays | {"data/x": "source", "a.out": "source"}


def test_a_nested_repository_has_its_own_ignores(ends):
    ends.repository({".gitignore": "*.outer\n"})
    inner = make_repository(ends.here / "inner", {".gitignore": "*.inner\n"})
    write_files(inner, {"a.outer": "1", "a.inner": "1"})
    assert ends.up().created == [".gitignore", "inner/.gitignore", "inner/a.outer"]


def test_what_is_named_travels_though_excluded_or_ignored(ends):
    ends.repository({".gitignore": "dist/\n.env\n"})
    write_files(ends.here, {"dist/a": "1", "dist/b.log": "1", ".env": "1"})
    for name in ("dist", ".env"):
        ends.run(True, ends.here / name, ends.there)
    assert files(ends.there) == {"dist/a": "1", ".env": "1"}
    assert ends.run(True, ends.here / ".env", ends.there / "x", excludes=[".*"]).created == []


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


def test_delete_refuses_an_empty_or_missing_source(way):
    source, target, run = way
    write_files(source, {"d/only.log": "1"})
    write_files(target, {"a": "1"})
    with pytest.raises(UsageError, match="would empty the target"):
        run(delete=True)
    shutil.rmtree(source)
    with pytest.raises(UsageError, match="does not exist"):
        run(delete=True)
    assert files(target) == {"a": "1"}


def test_delete_keeps_what_a_sparse_checkout_lacks(ends):
    ends.repository({"a/f": "1"})
    commit(ends.here, {"b/f": "2"})
    ends.up()
    git(ends.here, "sparse-checkout", "set", "a")
    assert ends.up(delete=True).deleted == []
    assert files(ends.there) == {"a/f": "1", "b/f": "2"}


def test_links_go_up_as_links(ends):
    links = {"python": "/usr/bin/python3", "dangling": "nowhere", "loop": "loop"}
    for name, link in links.items():
        (ends.here / name).symlink_to(link)
    ends.up()
    assert {name: os.readlink(ends.there / name) for name in links} == links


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
    monkeypatch.setattr(guarding, "folds_names", lambda *names: True)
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
    fetch = copying.fetch

    def generous(ssh, root, sizes, staging):
        fetch(ssh, root, {"a": 1, ".env": 6, "d/.git/config": 1}, staging)
        os.symlink("/etc/hostname", f"{staging}/b")

    monkeypatch.setattr(copying, "fetch", generous)
    assert ends.down().refused == {"b": "it did not arrive as a file"}
    assert files(ends.here) == {"a": "1"}


def test_a_sandbox_that_lists_excluded_files_is_not_obeyed(ends, monkeypatch):
    write_files(ends.there, {"a": "1", ".envrc": "theirs", "node_modules/x": "1"})
    scan = remote.Remote.scan
    monkeypatch.setattr(
        remote.Remote, "scan", lambda self, root, *_: scan(self, root, None, [], [])
    )
    ends.down()
    assert files(ends.here) == {"a": "1"}


def test_an_interrupted_transfer_changes_nothing(way, ends):
    source, target, run = way
    write_files(source, {"a": "new!", "big": random.Random(1).randbytes(4 << 20)})
    write_files(target, {"a": "old", "big": "old", "stray": "old"})
    script(ends.server.programs / "rsync", f'ulimit -f 1024; {RSYNC} "$@" | stdbuf -o0 head -c 1M')
    with pytest.raises(OnggiError, match="nothing was changed"):
        run(delete=True)
    assert files(target) == {"a": "old", "big": "old", "stray": "old"}


def test_staging_is_cleared_after_ctrl_c(ends, monkeypatch):
    write_files(ends.here, {f"d{number}/f": "1" for number in range(500)})
    send = copying.send

    def interrupted(*arguments):
        send(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(copying, "send", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ends.up()
    assert files(ends.there) == {}
    eventually(lambda: not os.listdir(ends.server.home / ".local/state/onggi/sync/v1/staging"))
