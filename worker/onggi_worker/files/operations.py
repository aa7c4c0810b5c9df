"""The operations on files. They know nothing of the transport, and fail with the usual OSError."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

_BLOCK_BYTES = 2**18
_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}


class FolderEntry(NamedTuple):
    name: str
    kind: str
    size: int
    mode: int
    modified: float


def read(path: str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield block


def write(path: str, blocks: Iterable[bytes]) -> None:
    """Replaces the file in one step. If `blocks` raises an error, the old file stays as it was."""
    # Each call starts a helper, so a read or a listing must not wait for these to load.
    from pathlib import Path

    from onggi_common.home.flush import flush_paths

    path = os.path.realpath(path)
    folder = Path(path).parent
    top = next(filter(Path.exists, (folder, *folder.parents)))
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".onggi-{os.urandom(8).hex()}")
    try:
        with _drafting(draft) as file:
            with contextlib.suppress(FileNotFoundError):
                os.fchmod(file.fileno(), stat.S_IMODE(os.stat(path).st_mode))
            file.writelines(blocks)
            file.flush()
            os.fsync(file)  # or a power cut could leave an empty file in place of the old one
        os.replace(draft, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
    flush_paths(top, ["/".join(folder.relative_to(top).parts)])


@contextlib.contextmanager
def _drafting(draft: str) -> Iterator[IO[bytes]]:
    """Gives a file that gets its name only when the block succeeds, so a kill leaves nothing."""
    try:
        descriptor = os.open(os.path.dirname(draft), os.O_TMPFILE | os.O_WRONLY, 0o666)
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:  # A volume on NFS has no nameless files.
            raise
        descriptor = None
    with open(draft, "xb") if descriptor is None else open(descriptor, "wb") as file:
        yield file
        if descriptor is not None:
            # Python follows the link in /proc only if it is given a directory, which goes unused.
            os.link(f"/proc/self/fd/{descriptor}", draft, src_dir_fd=descriptor)


def entries(path: str) -> Iterator[FolderEntry]:
    """Lists a directory in the order of its names, and follows no link inside it."""
    for name in sorted(os.listdir(path)):
        try:
            found = os.lstat(os.path.join(path, name))
        except FileNotFoundError:  # It was removed after the listing.
            continue
        kind = _KINDS.get(stat.S_IFMT(found.st_mode), "other")
        yield FolderEntry(name, kind, found.st_size, stat.S_IMODE(found.st_mode), found.st_mtime)
