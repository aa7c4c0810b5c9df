"""Checks on what a program passes, made before any workspace is touched."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from onggi.errors import UsageError
from onggi_schema.tags import check_tags, parse_tags


def checked_tags(tags: Mapping[str, str] | None) -> dict[str, str]:
    """Adds the tags in KIMCHI_TAGS, and checks them all."""
    try:
        return check_tags({**parse_tags((), os.environ.get("KIMCHI_TAGS", "")), **(tags or {})})
    except ValueError as error:
        raise UsageError(str(error)) from None


def existing_directory(directory: str | os.PathLike[str]) -> Path:
    if not os.fspath(directory):
        raise UsageError('the directory is empty text; write "." for the current one')
    if not (path := Path(directory).expanduser().resolve()).is_dir():
        raise UsageError(f"{path} is not a directory")
    return path


def listed(names: Sequence[str]) -> tuple[str, ...]:
    """A string is a sequence too: taken letter by letter, `*.env` would include everything."""
    return (names,) if isinstance(names, str) else tuple(names)
