"""Reads a record in the state directory that a command can do without.

One that is damaged is set aside with a warning, so that it never stands between a user and their
work. A record that holds a decision about secrets must stop the command instead.
"""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onggi.ui.reporter import warn
from onggi_common.trees.state import DamageError, load_record

SET_ASIDE = ".damaged"


def load(path: Path, shape: Mapping[str, type], consequence: str) -> dict[str, Any]:
    """Empty if it is missing or damaged. `shape` has the type of each key that it must hold."""
    try:
        return load_record(path, shape)
    except DamageError:
        with contextlib.suppress(FileNotFoundError):  # another command may have been quicker
            path.replace(path.with_suffix(SET_ASIDE))
            warn(f"{path} was damaged, and has been set aside. {consequence}")
        return {}
