"""A home survives packing and unpacking, whatever it holds and whatever happens to it meanwhile."""

import asyncio
import contextlib
import errno
import io
import os
import random
import socket
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import AsyncMock

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from onggi_common.channel.calls import CallError
from onggi_worker.snapshots import entries
from onggi_worker.snapshots.calls import snapshot_handlers
from onggi_worker.snapshots.entries import ArchiveError, TarEntry
from onggi_worker.snapshots.packer import pack
from onggi_worker.snapshots.unpacker import check, unpack
from onggi_worker.tools.calls import tool_handlers
from tests.support import homes
from tests.support.homes import described

MIB = 2**20


@pytest.fixture(autouse=True)
def syncs(monkeypatch):
    """Syncing the disk that every test shares is slow. The tests that run the program do it."""
    calls = []
    monkeypatch.setattr("onggi_worker.snapshots.unpacker.flush_file_system", calls.append)
    return calls


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old").mkdir()
    return tmp_path / "old"


@pytest.fixture
def new(tmp_path):
    (tmp_path / "new").mkdir()
    return tmp_path / "new"


def packed(home, meanwhile=lambda data: None):
    stream = io.BytesIO()
    pack(bytes(home), lambda data: (stream.write(data), meanwhile(data)))
    return stream.getvalue()


def restore(home, archive):
    unpack(bytes(home), io.BytesIO(archive))
    check(io.BytesIO(archive))  # which must never refuse what can be unpacked


def fill(home):
    (home / "project/empty").mkdir(parents=True)
    (home / "project/run").write_text("#!/bin/sh\n")
    (home / "project/run").chmod(0o4751)
    (home / "large").write_bytes(random.Random(1).randbytes(2 * MIB + 7))
    for name in (b"caf\xe9", b"two\nlines", b"-rf", b" ", "한글".encode(), b"n" * 255):
        (home / os.fsdecode(name)).write_bytes(name)
    (home / "absolute").symlink_to("/etc/passwd")
    (home / "dangling").symlink_to(os.fsdecode(b"../\xff" * 40))
    os.link(home / "project/run", home / "same")
    os.mkfifo(home / "pipe", 0o640)
    with (home / os.fsdecode(b"holes\xff" * 20)).open("wb") as file:
        for offset in (MIB, 9 * MIB + 5):
            file.seek(offset)
            file.write(b"data")
        file.truncate(20 * MIB)
    os.utime(home / "large", ns=(0, -1_500_000_001))


def test_gnu_tar_reads_what_is_packed_and_so_do_we(old, new, tmp_path, syncs):
    fill(old)
    archive = packed(old)
    restore(new, archive)
    assert described(new) == described(old)
    assert len(syncs) == 1
    (tmp_path / "gnu").mkdir()
    subprocess.run(["tar", "-xpC", tmp_path / "gnu"], input=archive, check=True)
    assert described(tmp_path / "gnu") == described(old)


def test_the_users_extended_attributes_survive_even_on_closed_files(old, new):
    attributes = {"user.a=b%3D": b"\xff\0\n", os.fsdecode(b"user.\xff" + b"n" * 200): b""}
    (old / "folder").mkdir()
    (old / "file").touch()
    for path in old.iterdir():
        for name, value in attributes.items():
            os.setxattr(path, name, value)
        path.chmod(0)
    assert homes.run("unpack", new, homes.run("pack", old).stdout).stderr == b""
    for path in (home / name for home in (old, new) for name in ("folder", "file")):
        assert path.stat().st_mode & 0o7777 == 0
        path.chmod(0o700)
        assert {name: os.getxattr(path, name) for name in attributes} == attributes


@pytest.mark.parametrize("then", ["start", "pack"])
def test_modes_that_a_killed_pack_left_widened_are_put_back(old, new, monkeypatch, then):
    (old / "shut").mkdir()
    (old / "shut/noise").write_bytes(random.Random(1).randbytes(2 * MIB))
    (old / "shut").chmod(0)
    command = [*homes.ORDINARY, sys.executable, "-I", "-m", "onggi_worker.snapshots", "pack"]
    monkeypatch.setenv("HOME", str(old))
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.read(MIB)
        process.kill()
    assert (old / "shut").stat().st_mode & 0o777 == 0o500
    if then == "start":
        snapshot_handlers(link=None)
    else:
        homes.run("unpack", new, homes.run("pack", old).stdout)
    for home in (old,) if then == "start" else (old, new):
        assert {path.name: path.stat().st_mode & 0o777 for path in home.iterdir()} == {"shut": 0}


def test_a_restored_home_that_is_full_is_not_written_to_again(old, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setenv("HOME", str(old))
    prepare, variables = tool_handlers()["prepare"], {"env": {"A": "b"}}
    asyncio.run(prepare(variables, None))
    monkeypatch.setattr("onggi_worker.tools.calls.replace_privately", full)
    assert asyncio.run(prepare(variables, None)) == {}
    with pytest.raises(CallError, match="No space left"):
        asyncio.run(prepare({"env": {"A": "other"}}, None))


def test_a_pack_that_would_not_unpack_fails(old, monkeypatch):
    async def pack_home():
        link, keepers = socket.socketpair()
        with link, keepers:
            return await snapshot_handlers(link)["pack_home"]({}, AsyncMock())

    def spawn(*command, **options):
        faulty = ("cat", old / "stream") if "pack" in command else command
        return real(*faulty, **options)

    monkeypatch.setenv("HOME", str(old))
    real = asyncio.create_subprocess_exec
    monkeypatch.setattr(asyncio, "create_subprocess_exec", spawn)
    (old / "stream").write_bytes(zstandard.compress(entries.header(file(b"a")) + entries.END))
    assert asyncio.run(pack_home())["sha256"]
    (old / "stream").write_bytes(zstandard.compress(entries.header(file(b"a/b")) + entries.END))
    with pytest.raises(CallError, match=r"checking the copy .* outside a folder"):
        asyncio.run(pack_home())


def test_a_home_with_no_free_block_or_inode_is_packed(old, new):
    script = """
    mount -t tmpfs -o size=1m,nr_inodes=3 small "$HOME" && cd && echo kept >notes || exit
    ! cat /dev/zero >fill && ! touch more && TMPDIR=$HOME "$0" -I -m onggi_worker.snapshots pack
    """
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, sys.executable]
    env = {"HOME": str(old), "PATH": os.environ["PATH"]}
    stream = subprocess.run(command, env=env, capture_output=True, check=True).stdout
    restore(new, zstandard.ZstdDecompressor().decompressobj().decompress(stream))
    assert (new / "notes").read_text() == "kept\n"
    assert (new / "fill").stat().st_size > MIB / 2


def test_a_file_larger_than_the_memory_allowed_is_packed_and_unpacked(old, new):
    script = """
    mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && head -c 96M /dev/urandom >"$1/noise" &&
    ulimit -d 65536 && HOME=$1 "$0" -I -m "$3" pack | HOME=$2 "$0" -I -m "$3" unpack &&
    cmp "$1/noise" "$2/noise"
    """
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, sys.executable]
    subprocess.run([*command, old, new, "onggi_worker.snapshots"], check=True)


def test_holes_cost_nothing(old, new):
    for name, data in (("hollow", b""), ("tail", b"end")):
        with (old / name).open("wb") as file:
            file.truncate(2**40)
            file.seek(2**40)
            file.write(data)
    archive = packed(old)
    restore(new, archive)
    assert len(archive) < MIB
    assert [(new / name).stat().st_size - 2**40 for name in ("hollow", "tail")] == [0, 3]
    assert (new / "tail").stat().st_blocks < 1000
    with (new / "tail").open("rb") as file:
        assert os.pread(file.fileno(), 9, 2**40 - 1) == b"\0end"


def test_closed_files_and_folders_survive_and_stay_closed(old, new):
    (old / "shut/inner").mkdir(parents=True)
    (old / "shut/inner/secret").write_text("kept")
    os.link(old / "shut/inner/secret", old / "z-link")
    closed = ("shut/inner/secret", "shut/inner", "shut")
    for name in closed:
        (old / name).chmod(0)
    stream = homes.run("pack", old).stdout
    for _ in range(2):  # the second has closed folders to clear
        done = homes.run("unpack", new, stream)
        assert done.returncode == 0, done.stderr
    for home in (old, new):
        for name in reversed(closed):
            assert (home / name).stat().st_mode & 0o7777 == 0
            (home / name).chmod(0o700)
    assert described(new) == described(old)


def test_paths_longer_than_the_kernel_takes_and_deeper_than_python_recurses(old, new):
    def descend(home, make, levels=1100):
        folder = os.open(home, os.O_RDONLY)
        for _ in range(levels):
            if make:
                os.mkdir("level", dir_fd=folder)
            above, folder = folder, os.open("level", os.O_RDONLY, dir_fd=folder)
            os.close(above)
        return folder

    try:
        bottom = descend(old, make=True)
        os.symlink("found", "link", dir_fd=bottom)
        os.link("link", old / "z", src_dir_fd=bottom, follow_symlinks=False)
        assert homes.run("unpack", new, homes.run("pack", old).stdout).stderr == b""
        restored = descend(new, make=False)
        assert os.readlink("link", dir_fd=restored) == "found"
        assert (new / "z").lstat().st_nlink == 2
        for descriptor in (descend(f"/proc/self/fd/{bottom}", True, 500), bottom, restored):
            os.close(descriptor)
        assert b"over 1500 folders deep" in homes.run("pack", old).stderr
    finally:
        subprocess.run(["rm", "-rf", old, new], check=True)


def test_sockets_and_the_locks_of_git_stay_behind(old, new):
    left = [".git/index.lock", "a/.git/refs/heads/x.lock", "a/.git/modules/m/HEAD.lock"]
    kept = ["uv.lock", "index.lock", "a/.git/index", "a.git/index.lock", ".git/hooks/yarn.lock"]
    for name in left + kept:
        (old / name).parent.mkdir(parents=True, exist_ok=True)
        (old / name).touch()
    with socket.socket(socket.AF_UNIX) as listener, contextlib.chdir(old):
        listener.bind("socket")
    restore(new, packed(old))
    assert set(described(old)) - set(described(new)) == {*map(os.fsencode, left), b"socket"}


def test_files_that_change_while_they_are_read(old, new):
    for name in ("a-shrinks", "b-grows"):
        (old / name).write_bytes(b"x" * 3 * MIB)
    for name in ("c-vanishes", "d-becomes-a-folder", "e-stays"):
        (old / name).write_text(name)

    def meanwhile(data):
        if b"a-shrinks" in data and (old / "c-vanishes").exists():
            (old / "a-shrinks").write_text("short")
            (old / "c-vanishes").unlink()
            (old / "d-becomes-a-folder").unlink()
            (old / "d-becomes-a-folder").mkdir()
        if b"b-grows" in data and (old / "b-grows").stat().st_size == 3 * MIB:
            with (old / "b-grows").open("ab") as file:
                file.write(b"more")

    restore(new, packed(old, meanwhile))
    assert (new / "b-grows").read_bytes().endswith(b"more")
    assert described(new) == described(old)


@pytest.mark.parametrize("size", [1, 2 * MIB])
def test_a_file_that_cannot_be_read_fails_the_pack(old, monkeypatch, size):
    def broken(*_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    (old / "thesis").write_bytes(b"x" * size)
    monkeypatch.setattr(os, "pread", broken)
    with pytest.raises(ArchiveError, match="cannot read '~/thesis': Input/output error"):
        packed(old)


def test_an_unpack_that_was_cut_short_fails_and_can_be_repeated(old, new):
    fill(old)
    archive = packed(old)
    for cut in (0, 700, 2048, MIB, len(archive) - 1024, len(archive) - 1):
        with pytest.raises(ArchiveError, match=r"cut short|does not end"):
            restore(new, archive[:cut])
    (new / "stray").touch()
    restore(new, archive)
    assert described(new) == described(old)


def file(path, **more):
    return TarEntry(path, tarfile.REGTYPE, 0o777, 0, **more)


def other(kind, path, target=b""):
    return TarEntry(path, kind, 0o777, 0, target)


def hostile(outside):
    way_out = other(tarfile.SYMTYPE, b"out", outside)
    return {
        "parent": [file(b"../old/planted")],
        "absolute": [file(outside + b"/planted")],
        "parent below": [other(tarfile.DIRTYPE, b"a"), file(b"a/../../old/planted")],
        "through a link": [way_out, file(b"out/planted")],
        "folder turned link": [other(tarfile.DIRTYPE, b"out"), way_out, file(b"out/planted")],
        "hard link": [other(tarfile.LNKTYPE, b"x", outside + b"/victim")],
        "hard link upwards": [other(tarfile.LNKTYPE, b"x", b"../old/victim")],
        "hard link through a link": [way_out, other(tarfile.LNKTYPE, b"x", b"out/victim")],
        "the home itself": [other(tarfile.SYMTYPE, b".", outside)],
        "patch through a link": [
            other(tarfile.SYMTYPE, b"x", outside + b"/victim"),
            other(entries.PATCH, b"x"),
        ],
        "removal through a link": [way_out, other(entries.REMOVAL, b"out/victim")],
        "removal upwards": [other(entries.REMOVAL, b"../old/victim")],
        "device": [other(tarfile.CHRTYPE, b"x")],
        "nul": [file(b"\xff\0x")],
        "larger than the disk": [file(b"x", size=2**60)],
        "overlapping holes": [file(b"x", size=9, sparse=[(5, 2), (0, 7)])],
        "huge header": [file(b"x" * MIB)],
        "far future": [TarEntry(b"x", tarfile.REGTYPE, 0, 10**28 - 1)],
    }


@pytest.mark.parametrize("name", hostile(b""))
def test_a_hostile_archive_is_refused_and_touches_nothing_outside(old, new, name):
    (old / "victim").write_text("safe")
    before = described(old)
    with pytest.raises(ArchiveError):
        restore(new, b"".join(map(entries.header, hostile(bytes(old))[name])) + entries.END)
    assert described(old) == before
    assert (old / "victim").stat().st_nlink == 1


def test_a_link_is_replaced_and_never_written_through(old, new):
    (old / "victim").write_text("safe")
    (new / "left").symlink_to(old)
    before = described(old.parent)[b"old"], described(old)
    archive = [
        *(other(tarfile.SYMTYPE, b"f", bytes(old / "victim")), file(b"f")),
        *(other(tarfile.SYMTYPE, b"d", bytes(old)), other(tarfile.DIRTYPE, b"d"), file(b"d/x")),
    ]
    restore(new, b"".join(map(entries.header, archive)) + entries.END)
    assert (described(old.parent)[b"old"], described(old)) == before
    assert set(described(new)) == {b"f", b"d", b"d/x"}


def test_a_stream_that_needs_much_memory_or_is_no_zstd_removes_nothing(new):
    (new / "file").touch()
    greedy = zstandard.ZstdCompressionParameters(window_log=27)
    compressor = zstandard.ZstdCompressor(compression_params=greedy).compressobj()
    for stream in (b"plain text", compressor.compress(entries.END) + compressor.flush()):
        assert homes.run("unpack", new, stream).stderr.startswith(b"the archive is damaged")
    assert (new / "file").exists()


names = st.binary(min_size=1, max_size=130).map(
    lambda name: name.replace(b"/", b"\\").replace(b"\0", b"\n").rstrip(b".") or b"..."
)
nodes = st.tuples(
    st.sampled_from(["file", "folder", "symlink", "link", "pipe"]),
    names,
    st.integers(0, 0o7777),
    st.integers(-(10**18), 4 * 10**18),
    st.binary(max_size=1100),
    st.integers(0, 99),
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(nodes, max_size=15, unique_by=lambda node: node[1]))
def test_any_tree_comes_back_the_same(tree):
    with tempfile.TemporaryDirectory() as old, tempfile.TemporaryDirectory() as new:
        folders, others = [os.fsencode(old)], []
        for kind, name, mode, time, data, pick in tree:
            path = os.path.join(folders[pick % len(folders)], name)
            if kind == "folder":
                os.mkdir(path, mode | 0o700)
            elif kind == "symlink":
                os.symlink(data.replace(b"\0", b"/") or name, path)
            elif kind == "link" and others:
                os.link(others[pick % len(others)], path, follow_symlinks=False)
            elif kind == "pipe":
                os.mkfifo(path, mode)
            else:
                Path(os.fsdecode(path)).write_bytes(data)
                os.chmod(path, mode | 0o400)
            os.utime(path, ns=(0, time), follow_symlinks=False)
            (folders if kind == "folder" else others).append(path)
        restore(Path(new), packed(Path(old)))
        assert described(new) == described(old)
