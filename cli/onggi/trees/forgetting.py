"""Drops what this machine recorded of its exchanges with a workspace that is gone."""

import shutil
import uuid

from onggi_common.home.paths import state_directory


def forget_trees(workspace_id: str) -> None:
    shutil.rmtree(state_directory() / "trees" / str(uuid.UUID(workspace_id)), ignore_errors=True)
