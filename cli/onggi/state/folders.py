"""The folders that hold this machine's baselines: one for each workspace and each snapshot."""

import os
import shutil
import uuid
from pathlib import Path

from onggi_common.home.files import flush
from onggi_common.home.paths import state_directory

SNAPSHOTS = "snapshots-v1"


def all_trees() -> Path:
    return state_directory() / "trees"


def of_workspace(workspace_id: str) -> Path:
    return all_trees() / str(uuid.UUID(workspace_id))


def of_snapshot(snapshot_id: str) -> Path:
    return all_trees() / SNAPSHOTS / str(uuid.UUID(snapshot_id))


def hand_on(source: Path, heir: Path) -> None:
    """Copies the records of a workspace to its snapshot, or those of either to a fork.

    Call this before the files are copied. A baseline that is too old only makes a pull compare
    more, while one that is too new would make it undo what was exchanged in between.
    """
    if source.is_dir():
        # A record is replaced and never edited, so a hard link is safe. A copy would need flushing.
        passing = shutil.ignore_patterns("*.new", ".new-*", "*.lock")
        shutil.copytree(source, heir, ignore=passing, copy_function=os.link)
        for folder in (*heir.glob("**/"), heir.parent, all_trees()):
            flush(folder)


def forget_workspace(workspace_id: str) -> None:
    shutil.rmtree(of_workspace(workspace_id), ignore_errors=True)


def forget_snapshot(snapshot_id: str) -> None:
    shutil.rmtree(of_snapshot(snapshot_id), ignore_errors=True)
