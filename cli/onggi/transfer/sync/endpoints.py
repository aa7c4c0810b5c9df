"""Gives `--source` and `--target` rsync's meaning."""

import os
from dataclasses import dataclass

from onggi.errors import UsageError
from onggi_common.sync.listing import Kind
from onggi_common.sync.names import has_git


@dataclass(frozen=True)
class End:
    root: str
    # The one child of `root` that is synced, or None for all of its contents.
    only: str | None


def local_path(path: str) -> str:
    return os.path.join(os.getcwd(), os.path.expanduser(_checked(path)))


def remote_path(path: str) -> str:
    """Gives a path that is absolute or relative to the home directory, where commands start."""
    if _checked(path) == "~" or path.startswith("~/"):
        return f".{path[1:]}"
    return os.path.join(".", path)


def ends(source: str, kind: Kind, target: str, target_is_folder: bool) -> tuple[End, End]:
    folder, name = os.path.split(source)
    if name in ("", ".", ".."):
        return End(source, None), End(target, None)
    if kind == Kind.FOLDER or target_is_folder or target.endswith(("/", "/.")):
        return End(folder, name), End(target, name)
    return End(folder, name), End(*os.path.split(target))


def _checked(path: str) -> str:
    if not path:
        raise UsageError("A source or target cannot be empty. Write ./ for the starting folder.")
    if has_git(path):
        raise UsageError(f"sync never touches .git, as in {path}. Move commits with git itself.")
    return path
