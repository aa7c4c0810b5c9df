"""Finds a project's template file. This module imports little, since most projects have none."""

import os
from pathlib import Path

FILE_NAME = "kimchi_workspace.yaml"


def find_template(start: Path, top: Path | None, name: str = FILE_NAME) -> Path | None:
    """Returns the nearest file from `start` up to the repository's root `top`.

    If `top` is None, only `start` is searched.
    """
    start = start.resolve()
    top = top.resolve() if top else start
    for directory in (start, *(each for each in start.parents if each.is_relative_to(top))):
        # A broken link counts, so that it is reported rather than passed over.
        if os.path.lexists(directory / name):
            return directory / name
    return None
