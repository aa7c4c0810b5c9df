"""Whole syncs: what travels, and that nothing is lost."""

import os
import random
import shutil
import tempfile
from pathlib import Path

import pytest

from onggi.errors import OnggiError, UsageError
from onggi.transfer.sync import staging
from tests.support.repositories import commit, git, make_repository, write_files
from tests.support.syncing import ends_fixture, files, server_fixture, way_fixture  # noqa: F401
from tests.support.waiting import eventually

RSYNC = shutil.which("rsync")
AWKWARD = [
    *("a b", "it's", '"q"', "$(touch x)", "-n", "#c", ";c", "*", "[a]", "back\\slash", "a\\*b"),
    *("new\nline", "\x1b[31m", "é", "%h", ":(top)x", " lead", "trail ", "d i?r/f", "~", "c\r"),
    os.fsdecode(b"\xff"),
]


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


def test_an_edit_made_while_sending_is_not_taken_for_what_was_sent(ends, monkeypatch):
    write_files(ends.here, {"a": "agreed"})
    ends.up()
    write_files(ends.here, {"a": "listed, and perhaps hashed"})
    send = staging.send

    def edited_after(*arguments):
        send(*arguments)
        write_files(ends.here, {"a": "my edit"})

    monkeypatch.setattr(staging, "send", edited_after)
    ends.up()
    assert ends.down().conflicts == ["a"]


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
    assert {".env", "data", "node_modules"} < {*summary.left_out, *summary.held_back}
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


def test_a_missing_source_says_which_end_lacks_it(ends):
    with pytest.raises(UsageError, match=r"~/notes, does not exist in the workspace"):
        ends.run(False, "notes/", ends.here)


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
    send = staging.send

    def interrupted(*arguments):
        send(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(staging, "send", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ends.up()
    assert files(ends.there) == {}
    eventually(lambda: not os.listdir(ends.server.home / ".local/state/onggi/sync/v1/staging"))
