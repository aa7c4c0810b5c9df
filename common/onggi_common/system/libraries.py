"""Finds a shared library where Debian, Fedora or Arch keeps it."""

import glob


def find_libraries(pattern: str, root: str = "/") -> list[str]:
    """Gives paths that are relative to the root."""
    return [
        path
        for folder in ("usr/lib*", "usr/lib*/*-linux-*")
        for path in glob.glob(f"{folder}/{pattern}", root_dir=root)
    ]
