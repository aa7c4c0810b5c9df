"""Which volumes there are, and whose work each holds, known without the store."""

from pathlib import Path

from onggi_controller.runtimes.interface import Volume
from onggi_controller.runtimes.local.folder import Folder


def mark_volume(folder: Folder, workspace_id: str) -> None:
    # Written once, so that a full disk never stands in the way of a wake.
    if folder.read("assigned").get("workspace") != workspace_id:
        folder.write("assigned", {"workspace": workspace_id}, durable=True)


def list_volumes(workspaces: Path) -> list[Volume]:
    folders = (Folder(home.parent) for home in sorted(workspaces.glob("*/home")))
    return [Volume(each.path.name, each.read("assigned").get("workspace", "")) for each in folders]
