"""Reads and writes an agent's files: within size limits, privately, and never through a link."""

import json
import os
import re
import stat
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from onggi_common.agents import lines
from onggi_common.agents.bundles import MAX_BYTES, AgentError, is_plain_path, too_large
from onggi_common.home.files import replace_privately

MAX_SETTINGS_BYTES = 8 * 2**20
# Each pattern matches strings first, so that their contents are left alone.
_COMMENT = re.compile(r'("(?:\\.|[^"\\])*+"?)|//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)')
_TRAILING_COMMA = re.compile(r'("(?:\\.|[^"\\])*+"?)|,(?=\s*[]}])')


def read_plain(path: Path) -> bytes | None:
    """Returns a conversation's file, or None if it is missing, a link or not a regular file."""
    if path.is_symlink() or not path.is_file():
        return None
    if path.stat().st_size > MAX_BYTES:
        raise too_large()
    return path.read_bytes()


def first_value(path: Path, field: str) -> object:
    """Returns the field's value in the first record that has it."""
    with path.open("rb") as file:
        records = (lines.parse(line) or {} for line in file)
        return next((record[field] for record in records if field in record), None)


def read_end(path: Path, size: int) -> bytes:
    """The file's last `size` bytes, whose first line may be cut."""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - size))
        return file.read(size)


def ask_end(path: Path, question: Callable[[list[lines.Record]], bool | None]) -> bool:
    """Calls `question` with the last records, latest first, and with more if it returns None."""
    for size in (2**16, 2**24):
        if (answer := question(list(lines.records(read_end(path, size)))[::-1])) is not None:
            return answer
    return False


def newest_first(paths: Iterable[Path]) -> list[Path]:
    """Returns the regular files among `paths`, newest first."""
    found = []
    for path in paths:
        try:
            status = path.lstat()
        except FileNotFoundError:
            continue
        if stat.S_ISREG(status.st_mode):
            found.append((status.st_mtime_ns, path))
    return [path for _, path in sorted(found, reverse=True)]


def write_below(folder: Path, name: str, content: bytes) -> Path:
    """Replace `folder/name` in one step."""
    path = folder / name
    if not is_plain_path(name):
        raise AgentError(f"{name!r:.80} is not a path below {folder}.")
    for parent in Path(name).parents[:-1]:
        if (folder / parent).is_symlink():
            raise AgentError(f"{folder / parent} is a link. Move it away, and try again.")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        replace_privately(path, content)
    except OSError as error:
        raise AgentError(f"Cannot write {path}: {error.strerror}.") from None
    return path


def read_settings(path: Path) -> dict[str, Any]:
    """One of the user's JSON files, which may have comments; empty if it is missing or blank."""
    if not path.is_file():
        return {}
    if path.stat().st_size > MAX_SETTINGS_BYTES:
        raise AgentError(f"{path} is over {MAX_SETTINGS_BYTES >> 20} MiB. Correct or remove it.")
    try:
        text = _COMMENT.sub(r"\1", path.read_text("utf-8-sig"))
        document = json.loads(_TRAILING_COMMA.sub(r"\1", text).strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise AgentError(f"{path} is not JSON ({error}). Correct it, and try again.") from None
    return table(document)


def encode_settings(document: object) -> bytes:
    return json.dumps(document, indent=2).encode() + b"\n"


def table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def only(document: object, names: Iterable[str]) -> dict[str, Any]:
    return {name: table(document)[name] for name in names if name in table(document)}


def carry(folder: Path, patterns: Iterable[str], destination: str) -> dict[str, bytes]:
    """Returns the files in `folder` that match, by their paths under `destination`.

    Links are followed, since people keep these files in a dotfiles repository, but only to a file
    with the same suffix. Hidden files are left out.
    """
    files, room = {}, MAX_SETTINGS_BYTES
    for path in sorted({path for pattern in patterns for path in folder.glob(pattern)}):
        inner = path.relative_to(folder)
        name = f"{destination}/{inner}"
        if any(part.startswith(".") or part == "node_modules" for part in inner.parts):
            continue
        if path.is_file() and path.resolve().suffix == path.suffix and is_plain_path(name):
            if (room := room - path.stat().st_size) < 0:
                raise AgentError(
                    f"The settings in {folder} are over {MAX_SETTINGS_BYTES >> 20} MiB with "
                    f"{inner}. Move the largest away, and try again."
                )
            files[name] = path.read_bytes()
    return files
