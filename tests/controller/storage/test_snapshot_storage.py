"""The snapshot's file, and the two places that keep it: a folder and a real S3 server."""

import asyncio
import contextlib
import functools
import os
import random
import socket
import threading
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onggi_common.channel.calls import Channel, answer
from onggi_controller.errors import ConflictError, WorkspaceFaultError
from onggi_controller.sandbox import snapshot_streams
from onggi_controller.sandbox.calls import UnansweredError
from onggi_controller.settings import Settings
from onggi_controller.storage.manifest import Checker, DamagedSnapshotError, Sealer
from onggi_controller.storage.s3 import part_size
from onggi_controller.storage.snapshots import (
    MissingSnapshotError,
    SnapshotTooLargeError,
    StorageError,
    open_storage,
)
from onggi_worker.snapshots.calls import snapshot_handlers
from tests.support.s3 import S3
from tests.support.waiting import eventually

MIB = 2**20
LARGE = random.Random(0).randbytes(17 * MIB)
FORMAT_1 = Path(__file__).with_name("format-1.onggi.tar.zst")


def sealed(body, metadata=None):
    sealer = Sealer(metadata or {})
    sealer.add(body)
    return sealer.head + body + sealer.seal()


async def chunked(data, then=None):
    for start in range(0, len(data), MIB):
        yield data[start : start + MIB]
    if then:
        await then()


async def content(storage, key):
    return b"".join([chunk async for chunk in storage.read(key)])


def storage_at(place, **more):
    fields = {"snapshot_storage": str(place), "disk_reserve": 0, "snapshot_max_size": 2**30} | more
    return open_storage(Settings.model_construct(**fields), Path("/nonexistent"))


@pytest.fixture(scope="module")
def server(network):
    with contextlib.closing(S3(network)) as server:
        yield server


@pytest.fixture
def s3(server, network, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_") or "proxy" in name.lower()]:
        monkeypatch.delenv(name)
    for name, value in server.variables.items():
        monkeypatch.setenv(name, value)
    with network.entered():
        yield server


def check_writing(place, unfinished):
    storage = storage_at(place)

    async def fail():
        assert unfinished()
        assert "half" not in await storage.written()
        raise LookupError

    async def cancel():
        asyncio.current_task().cancel()

    async def check():
        assert await storage.written() == {}
        for key, data in (("small", b"x"), ("exact", LARGE[: 8 * MIB]), ("large", LARGE)):
            await storage.write(key, chunked(data))
            assert await content(storage, key) == data
        with pytest.raises(LookupError):
            await storage.write("half", chunked(LARGE[: 9 * MIB], fail))
        with pytest.raises(SnapshotTooLargeError, match="ONGGI_SNAPSHOT_MAX_SIZE"):
            await storage_at(place, snapshot_max_size=10 * MIB).write("half", chunked(LARGE))
        with pytest.raises(asyncio.CancelledError):
            await asyncio.create_task(
                storage.write("half", followed_by(chunked(LARGE[: 9 * MIB], cancel), b"more"))
            )
        eventually(lambda: not unfinished())
        with pytest.raises(MissingSnapshotError):
            await content(storage, "half")

        for key in ("crashed", "deleted"):
            storage._backend.upload(key).add(LARGE[: 9 * MIB])
        await storage.sweep()
        assert len(unfinished()) == 2
        await storage.delete("deleted")
        assert len(unfinished()) == 1
        await storage.sweep(idle_seconds=-5)
        assert not unfinished()
        for _ in range(2):
            await storage.delete("exact")
        assert set(await storage.written()) == {"small", "large"}

    asyncio.run(check())


async def followed_by(chunks, last):
    async for chunk in chunks:
        yield chunk
    yield last


def test_a_folder_shows_only_whole_snapshots_and_to_its_owner_alone(tmp_path):
    folder = tmp_path / "kept"
    check_writing(folder, lambda: list(folder.glob(".*")))
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}


def test_a_bucket_shows_only_whole_snapshots(s3):
    bucket, client = s3.bucket(), s3.client()
    for foreign in ("ours/notes", "ours/deeper/a.onggi.tar.zst", "ours-too/a.onggi.tar.zst"):
        client.put_object(Bucket=bucket, Key=foreign, Body=b"x")
    check_writing(
        f"s3://{bucket}/ours/",
        lambda: client.list_multipart_uploads(Bucket=bucket).get("Uploads", []),
    )


def test_trouble_with_s3_is_never_taken_for_a_missing_snapshot(s3, monkeypatch):
    bucket = s3.bucket()

    def refused(bucket, cause):
        with pytest.raises(StorageError, match=cause):
            asyncio.run(content(storage_at(f"s3://{bucket}"), "key"))

    refused("no-such-bucket", "NoSuchBucket")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    refused(bucket, "SignatureDoesNotMatch")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        refused(bucket, "Could not connect")


@pytest.mark.parametrize("max_bytes", [1, 100 * 2**30, 2**40])
def test_the_largest_snapshot_fits_the_limits_on_parts(max_bytes):
    assert 5 * MIB <= part_size(max_bytes) <= 5 * 2**30
    assert part_size(max_bytes) * 10_000 >= max_bytes


def test_a_write_is_refused_with_no_room_no_storage_or_a_path_for_a_key(tmp_path):
    for storage, key, error in (
        (storage_at(tmp_path, disk_reserve=2**60), "key", StorageError),
        (storage_at("none"), "key", ConflictError),
        (storage_at(tmp_path), "../key", ValueError),
    ):
        with pytest.raises(error):
            asyncio.run(storage.write(key, chunked(b"x")))
    eventually(lambda: not list(tmp_path.iterdir()))


def test_storage_that_hangs_holds_up_nothing_else(tmp_path, monkeypatch):
    storage, released = storage_at(tmp_path), threading.Event()
    monkeypatch.setattr(storage._backend, "delete", lambda key: released.wait())

    async def check():
        hanging = [asyncio.create_task(storage.delete("key")) for _ in range(40)]
        await asyncio.sleep(0)
        assert await asyncio.to_thread(int) == 0
        assert not any(task.done() for task in hanging)
        released.set()
        await asyncio.gather(*hanging)

    asyncio.run(check())


def test_a_cancelled_write_counts_as_going_on_until_its_thread_is_done(tmp_path, monkeypatch):
    storage, committing, released = storage_at(tmp_path), threading.Event(), threading.Event()
    upload = storage._backend.upload("key")
    monkeypatch.setattr(upload, "commit", lambda: committing.set() or released.wait(60))
    monkeypatch.setattr(storage._backend, "upload", lambda key: upload)

    async def cancel_in_the_commit():
        writing = asyncio.create_task(storage.write("key", chunked(b"x")))
        await asyncio.to_thread(committing.wait)
        writing.cancel()
        await asyncio.wait([writing])

    asyncio.run(cancel_in_the_commit())
    assert storage.is_writing("key")
    released.set()
    eventually(lambda: not storage.is_writing("key"))


@settings(derandomize=True, deadline=None)
@given(st.binary(max_size=200), st.integers(1, 300))
def test_chunks_of_any_size_give_the_same_stream(body, step):
    data, checker = sealed(body, {"a": "é"}), Checker()
    assert b"".join(checker.add(data[at : at + step]) for at in range(0, len(data), step)) == body
    assert (checker.finish().metadata, checker.finish().size) == ({"a": "é"}, len(data))


def test_every_changed_byte_and_every_cut_is_noticed():
    data = sealed(b"files", {"a": 1})
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            checker = Checker()
            with pytest.raises(DamagedSnapshotError):
                (checker.add(damaged), checker.finish())


WHOLE = sealed(b"files" * 100)
CAUSES = {
    "checksum does not match": WHOLE.replace(b"files", b"filez", 1),
    "cut short": WHOLE[:-100],
    "bytes where": WHOLE.replace(b"files", b"", 1),
    "format 3.*upgrade": WHOLE.replace(b"snapshot\2", b"snapshot\3"),
    "not an Onggi snapshot": b"<html>" * 100,
}


@pytest.mark.parametrize("cause", CAUSES)
def test_a_damaged_snapshot_is_refused_before_any_sandbox_is_reached(tmp_path, cause):
    storage = storage_at(tmp_path)
    with pytest.raises(DamagedSnapshotError, match=cause):
        asyncio.run(snapshot_streams.receive(storage, "key", chunked(CAUSES[cause])))
    assert asyncio.run(storage.written()) == {}
    asyncio.run(storage.write("key", chunked(CAUSES[cause])))
    with pytest.raises(DamagedSnapshotError, match=cause):
        asyncio.run(snapshot_streams.restore(None, "sandbox", storage, "key"))


def test_another_snapshot_under_the_same_key_is_refused(tmp_path):
    storage = storage_at(tmp_path)
    first = asyncio.run(snapshot_streams.receive(storage, "key", chunked(WHOLE)))
    assert asyncio.run(snapshot_streams.verify(storage, "key", first.sha256)) == first
    asyncio.run(snapshot_streams.receive(storage, "key", chunked(sealed(b"other"))))
    with pytest.raises(DamagedSnapshotError, match="replaced"):
        asyncio.run(snapshot_streams.verify(storage, "key", first.sha256))


class Worker:
    """A runtime whose one worker is in this process."""

    def __init__(self, handlers):
        self._serve, self._tasks = functools.partial(answer, handlers), []

    async def dial(self, sandbox_id, service):
        near, far = [await asyncio.open_connection(sock=each) for each in socket.socketpair()]
        self._tasks.append(asyncio.create_task(self._serve(*far)))
        return Channel(*near)


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ([], UnansweredError),
        ([b""], UnansweredError),
        ([b"", {"result": {"sha256": "0" * 64}}], WorkspaceFaultError),
        ([b"", {"error": "failed", "message": "cannot read"}], WorkspaceFaultError),
    ],
)
def test_a_pack_that_does_not_end_well_stores_nothing(tmp_path, ending, error):
    async def pack_home(_, channel):
        for frame in ({"result": {}}, b"some files", *ending):
            await channel.send(frame)

    with pytest.raises(error):
        asyncio.run(
            snapshot_streams.store(
                Worker({"pack_home": pack_home}), "", storage_at(tmp_path), "key", {}
            )
        )
    eventually(lambda: not list(tmp_path.iterdir()))


def test_a_sealed_file_that_holds_no_archive_fails_with_the_cause(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    storage = storage_at(tmp_path)
    asyncio.run(storage.write("key", chunked(sealed(LARGE[: 5 * MIB]))))
    with pytest.raises(WorkspaceFaultError, match="unpacking the home failed: the archive is dam"):
        asyncio.run(snapshot_streams.restore(Worker(snapshot_handlers(None)), "", storage, "key"))


def test_format_1_still_opens(tmp_path, monkeypatch):
    """Never make this file anew: it stands for what users have stored."""
    storage, home = storage_at(tmp_path / "kept"), tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    asyncio.run(snapshot_streams.receive(storage, "key", chunked(FORMAT_1.read_bytes())))
    manifest, _ = asyncio.run(
        snapshot_streams.restore(Worker(snapshot_handlers(None)), "", storage, "key")
    )
    assert (manifest.format, manifest.metadata) == (1, {"directory": "/home/sandbox/project"})
    assert asyncio.run(snapshot_streams.peek(storage, "key")) == manifest.metadata
    script = (home / "project/run").stat()
    assert (script.st_mode, script.st_mtime_ns, script.st_nlink) == (0o100755, 10**18 + 1, 2)
    assert (home / "link").read_text() == "echo hello\n"
    assert (home / os.fsdecode(b"caf\xe9\n")).is_fifo()
    assert (home / "holes").read_bytes() == bytes(MIB) + b"end"
