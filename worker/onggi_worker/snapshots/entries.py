"""Encodes and parses the entries of a pax archive, with GNU's sparse format 1.0.

The parser bounds every size that a header may claim. Two kinds of entry are our own, and amend
earlier ones: a removal, and a patch, whose data overwrites part of a file. Tar knows neither, so
their headers show it a dummy name, and it leaves the real file alone.
"""

import re
import tarfile
from dataclasses import dataclass, field
from decimal import Decimal
from typing import IO
from urllib.parse import quote, unquote_to_bytes

BLOCK = tarfile.BLOCKSIZE
END = bytes(2 * BLOCK)
CHUNK_BYTES = 2**20
REMOVAL, PATCH = b"R", b"P"
_AMENDED, _AMENDMENT = "ONGGI.path", "onggi-amendment"
# Packing obeys the same limits as unpacking, so whatever was packed can be restored.
MAX_ENTRIES, MAX_DEPTH, MAX_PATH_BYTES, MAX_EXTENTS = 20_000_000, 1500, 2**15, 2**18
_MAX_HEADER_BYTES = 16 * MAX_PATH_BYTES
_ATTRIBUTE = "SCHILY.xattr.user."
_RECORD = re.compile(rb"([0-9]{1,7}) ([^=]{1,800})=")
_TIME = re.compile(rb"-?[0-9]{1,19}(\.[0-9]{1,30})?")

Extents = list[tuple[int, int]]  # the offset and length of each run of data


class ArchiveError(Exception):
    """An error whose message is shown to the workspace's owner."""


@dataclass
class TarEntry:
    path: bytes
    kind: bytes  # one of tarfile's types, or ours
    mode: int
    mtime_ns: int
    target: bytes = b""
    size: int = 0
    sparse: Extents | None = None
    # Extended attributes, without "user."
    attributes: dict[bytes, bytes] = field(default_factory=dict)

    def extents(self) -> Extents:
        return [(0, self.size)] if self.sparse is None else self.sparse

    def stored_bytes(self) -> int:
        return sum(length for _, length in self.extents())


def shown(path: bytes) -> str:
    text = "~/" + _text(path)
    return repr(text if len(text) < 300 else f"{text[:150]}...{text[-150:]}")


def padding(size: int) -> bytes:
    return bytes(-size % BLOCK)


def _text(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


def _bytes(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def header(entry: TarEntry) -> bytes:
    """Returns all the bytes that precede the entry's data."""
    info = tarfile.TarInfo(_text(entry.path))
    info.type, info.mode, info.linkname = entry.kind, entry.mode, _text(entry.target)
    info.uid = info.gid = 1000
    fields, table = {"mtime": f"{Decimal(entry.mtime_ns).scaleb(-9):f}"}, b""
    fields |= {_ATTRIBUTE + quote(name): _text(value) for name, value in entry.attributes.items()}
    if entry.kind in (REMOVAL, PATCH):
        fields[_AMENDED], info.name = info.name, _AMENDMENT
    if entry.sparse is not None:
        runs = [*entry.sparse, (entry.size, 0)]  # GNU tar takes the file's size from the last run.
        table = b"%d\n" % len(runs) + b"".join(b"%d\n%d\n" % run for run in runs)
        table += padding(len(table))
        fields |= {"GNU.sparse.major": "1", "GNU.sparse.minor": "0"}
        fields |= {"GNU.sparse.name": info.name, "GNU.sparse.realsize": str(entry.size)}
        info.name = "GNUSparseFile.0/file"
    info.size, info.pax_headers = len(table) + entry.stored_bytes(), fields
    return info.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape") + table


def read_exactly(source: IO[bytes], count: int) -> bytes:
    if len(data := source.read(count)) < count:
        raise ArchiveError("the archive is cut short")
    return data


def read_entry(source: IO[bytes]) -> TarEntry | None:
    """Returns the next entry, or None at the end. The caller reads the entry's data and padding."""
    if (block := read_exactly(source, BLOCK)) == END[:BLOCK]:
        rest = source.read(tarfile.RECORDSIZE + BLOCK + 1)
        if not BLOCK <= len(rest) <= tarfile.RECORDSIZE + BLOCK or any(rest):
            raise ArchiveError("the archive does not end as it should")
        return None
    try:
        return _parse(block, source)
    except (tarfile.HeaderError, ValueError, KeyError) as error:
        raise ArchiveError(f"the archive has a bad header: {str(error)[:100]}") from None


def _parse(block: bytes, source: IO[bytes]) -> TarEntry:
    info, fields = tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape"), {}
    if info.type == tarfile.XHDTYPE:
        if not 0 <= info.size <= _MAX_HEADER_BYTES:
            raise ValueError("it is too large")
        fields = _fields(read_exactly(source, info.size + -info.size % BLOCK)[: info.size])
        info = tarfile.TarInfo.frombuf(read_exactly(source, BLOCK), "utf-8", "surrogateescape")
    if not _TIME.fullmatch(time := fields.get(b"mtime", b"%d" % info.mtime)):
        raise ValueError("its time is no number")
    entry = TarEntry(
        path=fields.get(b"path", _bytes(info.name)).removesuffix(b"/"),
        kind=info.type,
        mode=info.mode & 0o7777,
        mtime_ns=int(Decimal(time.decode()).scaleb(9)),
        target=fields.get(b"linkpath", _bytes(info.linkname)),
        size=int(fields.get(b"size", info.size)),
    )
    for key, value in fields.items():
        if key.startswith(_ATTRIBUTE.encode()):
            entry.attributes[unquote_to_bytes(key[len(_ATTRIBUTE) :])] = value
    if b"GNU.sparse.name" in fields:
        entry.path, entry.size = fields[b"GNU.sparse.name"], int(fields[b"GNU.sparse.realsize"])
        entry.sparse = _extents(source, entry.size)
    if entry.kind in (REMOVAL, PATCH):
        entry.path = fields[_AMENDED.encode()]
    if not 0 <= entry.size < 2**63 or (entry.size and entry.kind not in (tarfile.REGTYPE, PATCH)):
        raise ValueError("its size is impossible")
    return entry


def _fields(records: bytes) -> dict[bytes, bytes]:
    fields, at = {}, 0
    while at < len(records):
        found = _RECORD.match(records, at)
        if not found or not found.end() < (end := at + int(found[1])) <= len(records):
            raise ValueError("a field is malformed")
        fields[found[2]], at = records[found.end() : end - 1], end
    return fields


def _extents(source: IO[bytes], size: int) -> Extents:
    numbers: list[int] = []
    rest = b""
    while not numbers or len(numbers) <= 2 * numbers[0]:
        *lines, rest = (rest + read_exactly(source, BLOCK)).split(b"\n")
        numbers += map(int, lines)
        if not lines or not 0 <= numbers[0] <= MAX_EXTENTS + 1:
            raise ValueError("its table of holes is malformed")
    runs, end = list(zip(numbers[1::2], numbers[2::2], strict=True)), 0
    for offset, length in runs:
        if not end <= offset <= offset + length <= size:
            raise ValueError("its holes overlap")
        end = offset + length
    return runs
