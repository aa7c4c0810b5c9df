"""Hands this machine's record of a workspace on to its snapshots, and from those to their forks.

A record is copied before the files are. One that is too old only makes a pull compare more, while
one that is too new would have it undo what was exchanged in between.
"""

import shutil
import uuid
from pathlib import Path

from onggi_common.home.paths import state_directory


def of_workspace(workspace_id: str) -> Path:
    return state_directory() / "trees" / str(uuid.UUID(workspace_id))


def of_snapshot(snapshot_id: str) -> Path:
    return state_directory() / "trees" / "snapshots-v1" / str(uuid.UUID(snapshot_id))


def hand_on(source: Path, heir: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, heir, ignore=shutil.ignore_patterns("*.new", "*.lock"))


def forget_snapshot(snapshot_id: str) -> None:
    shutil.rmtree(of_snapshot(snapshot_id), ignore_errors=True)
