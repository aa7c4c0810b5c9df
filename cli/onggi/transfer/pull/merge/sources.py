"""Knows where the content behind each digest of a working tree can be read during a pull."""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from onggi.transfer import plumbing
from onggi.transfer.pull.merge.versions import Versions

Source = Callable[[], Iterable[bytes]]


class Sources:
    """`blobs` is the journal entry's folder of contents, in which the workspace's files arrive."""

    def __init__(self, blobs: Path) -> None:
        self._blobs = blobs
        self._sources: dict[str, list[Source]] = defaultdict(list)
        self.versions = Versions(self._read, lambda content: hashlib.sha256(content).hexdigest())

    def offer(self, digest: str, source: Source) -> None:
        """A source is checked when it is read, since a file may be edited meanwhile."""
        self._sources[digest].append(source)

    def offer_file(self, digest: str, path: Path) -> None:
        self.offer(digest, functools.partial(_file_blocks, path))

    def has(self, digest: str) -> bool:
        return digest in self._sources

    def provide(self, digest: str) -> bool:
        """Copies the content into `blobs`, and tells whether any source still had it."""
        target, arriving = self._blobs / digest, self._blobs / "arriving"
        if target.exists():
            return True
        made = self.versions.made
        for source in [lambda: [made[digest]]] if digest in made else self._sources.get(digest, []):
            found = hashlib.sha256()
            with arriving.open("wb") as file:
                for block in source():
                    found.update(block)
                    file.write(block)
            if found.hexdigest() == digest:
                arriving.replace(target)
                return True
            arriving.unlink()
        return False

    def _read(self, digest: str) -> bytes | None:
        for source in self._sources.get(digest, []):
            content = bytearray()
            for block in source():
                content += block
                if len(content) > plumbing.LARGEST_MERGED:
                    return None
            if hashlib.sha256(content).hexdigest() == digest:
                return bytes(content)
        return None


def _file_blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(plumbing.BLOCK_BYTES):
            yield block
