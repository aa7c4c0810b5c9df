"""Marks and lists volumes on disk, so that their workspaces are known without the store."""

from pathlib import Path

from onggi_controller.runtimes.interface import Volume
from onggi_controller.runtimes.local.folder import Folder


def mark_volume(folder: Folder, volume: Volume) -> None:
    # The mark is written only if it changes, so that a full disk never prevents a wake.
    if _volume_in(folder) != volume:
        mark = {"workspace": volume.workspace_id, "empty": volume.empty}
        folder.write("assigned", mark | {"restores": volume.restores}, durable=True)


def list_volumes(workspaces: Path) -> list[Volume]:
    return [_volume_in(Folder(home.parent)) for home in sorted(workspaces.glob("*/home"))]


def _volume_in(folder: Folder) -> Volume:
    mark = folder.read("assigned")
    return Volume(
        folder.path.name,
        mark.get("workspace", ""),
        mark.get("empty", False),
        mark.get("restores", 0),
    )
