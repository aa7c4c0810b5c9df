"""Takes a first teleport's pack with the laptop's index of it, and makes files while it arrives.

The index comes first and says where each object lies. A delta follows its base, so git can read an
object as soon as the pack has come that far, provided that the pack already has its last bytes.
"""

import bisect
import contextlib
import fcntl
import hashlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from onggi_common.helpers import Wire
from onggi_common.home.files import flush
from onggi_common.trees.git import Repository, TreeError
from onggi_worker.trees.blob_files import PackedFile, start_git, unpack
from onggi_worker.trees.staging_area import Staging

_PIPE_BYTES = 2**20
_DAMAGED = "The history did not arrive intact. Run the teleport again."


def take_seed(wire: Wire, staging: Staging, seed: dict[str, Any]) -> None:
    staging.drop_earlier_seed(seed["files"])
    repository = staging.add_repository("", seed["format"])
    index, checksum = _take_index(wire.read_blocks(), repository)
    if seed["partial"]:
        # The pack may refer to objects that only the remote has.
        index.with_suffix(".promisor").touch()
    files = _in_pack_order(repository, index, seed["files"])
    staging.make_folders(each.path for each in files)
    # An object is complete once the next one's offset has been reached.
    starts = sorted({each.offset for each in files})
    following = dict(zip(starts, [*starts[1:], seed["size"]], strict=False))
    ends = [following[each.offset] for each in files]
    arriving = _take_pack(wire.read_blocks(), index, checksum, seed["size"], repository)
    with (
        start_git(repository.directory, "cat-file", "--batch", "--buffer") as reader,
        ThreadPoolExecutor() as pool,
    ):
        assert reader.stdin
        assert reader.stdout
        with contextlib.suppress(PermissionError):  # The user's pipes have used up their allowance.
            fcntl.fcntl(reader.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        unpacking = pool.submit(unpack, reader.stdout, staging.files, files)
        asked = 0
        # If git or the unpacking fails, rsync sends the files that were not made.
        with contextlib.suppress(BrokenPipeError), reader.stdin as questions:
            for arrived in arriving:
                first, asked = asked, bisect.bisect_right(ends, arrived)
                questions.write("".join(f"{f.object_id}\n" for f in files[first:asked]).encode())
                questions.flush()
        for _ in arriving:
            pass
        _sync(index, index.with_suffix(".pack"))
        staging.made = unpacking.result()


def _take_index(blocks: Iterator[bytes], repository: Repository) -> tuple[Path, bytes]:
    """Stores the index. Gives its path and the pack's checksum, which comes just before its own."""
    draft = repository.git_directory / "objects/pack/draft"
    with draft.open("w+b") as file:
        file.writelines(blocks)
        digest_size = len(repository.null_id) // 2
        file.seek(-2 * digest_size, os.SEEK_END)
        of_pack, own = file.read(digest_size), file.read()
        file.truncate(file.tell() - digest_size)
        file.seek(0)
        if hashlib.file_digest(file, repository.object_format).digest() != own:
            raise TreeError(_DAMAGED)
        file.write(own)
    return draft.rename(draft.with_name(f"pack-{of_pack.hex()}.idx")), of_pack


def _take_pack(
    blocks: Iterator[bytes], index: Path, checksum: bytes, size: int, repository: Repository
) -> Iterator[int]:
    """Yields how many bytes are in the file, as that grows."""
    body, found = size - len(checksum), hashlib.new(repository.object_format)
    with index.with_suffix(".pack").open("wb") as file:
        file.seek(body)
        file.write(checksum)
        file.seek(0)
        for block in blocks:
            part = block[: body - file.tell()]
            found.update(part)
            file.write(part)
            file.flush()
            yield file.tell()
    if found.digest() != checksum:
        raise TreeError(_DAMAGED)
    yield size


def _in_pack_order(
    repository: Repository, index: Path, offered: dict[str, tuple[str, int, int]]
) -> list[PackedFile]:
    sought, offsets = {object_id for object_id, _, _ in offered.values()}, {}
    command = ("show-index", f"--object-format={repository.object_format}")
    with index.open("rb") as file, start_git(repository.directory, *command, stdin=file) as lister:
        for line in lister.stdout or ():
            offset, object_id, *_ = line.decode().split()
            if object_id in sought:
                offsets[object_id] = int(offset)
    return sorted(
        PackedFile(offsets[object_id], object_id, path, mode, modified_ns)
        for path, (object_id, mode, modified_ns) in offered.items()
        if object_id in offsets
    )


def _sync(*paths: Path) -> None:
    """Makes the files read-only and flushes them, as git does with its own packs."""
    for path in paths:
        path.chmod(0o444)
        flush(path)
