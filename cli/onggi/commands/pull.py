"""`onggi pull`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from onggi.commands.options import Json, OptionalRef
from onggi.errors import OnggiError, UsageError
from onggi.output import print_json

if TYPE_CHECKING:
    from onggi.pulling.exchanged import Exchanged
    from onggi.pulling.outcome import Report
    from onggi.records import Workspace

Undo = Annotated[bool, typer.Option("--undo", help="Put back what the last pull here changed.")]


def pull(ref: OptionalRef = None, undo: Undo = False, as_json: Json = False) -> None:
    """Merge a workspace's commits and changes into your tree, and bring its conversation home."""
    report = _undo(ref, as_json) if undo else _pull(ref, as_json)
    if report.refused:
        raise OnggiError("What was refused is unchanged here. Put its cause right and pull again.")
    if report.conflicts:
        raise OnggiError(
            "Both sides of each conflict are kept. Resolve them, or run `onggi pull --undo`."
        )


def _pull(ref: str | None, as_json: bool) -> "Report":
    from onggi.client import Client
    from onggi.conversations.returning import bring_home
    from onggi.output import note
    from onggi.pulling import adopting, merging
    from onggi.ssh import Ssh

    client = Client()
    workspace = client.find(ref)
    exchanged = _tree_of(workspace)
    root = Path(exchanged.source) if exchanged else _clone_here(workspace)
    if not Path.cwd().is_relative_to(root):
        note(f"Pulling into {root}")
    workspace = client.wake(workspace.id, note)
    with Ssh(client.access(workspace.id), transfer=True) as ssh:
        exchanged = exchanged or adopting.adopt(ssh, workspace.id, workspace.directory, root)
        report = merging.pull(ssh, exchanged)
        _show(report, as_json)
        bring_home(ssh, workspace.id, exchanged.directory, root)
    return report


def _undo(ref: str | None, as_json: bool) -> "Report":
    from onggi.client import Client
    from onggi.pulling import undoing

    tree = _tree_of(Client().find(ref)) if ref else None
    if ref and not tree:
        raise UsageError(f"Nothing was pulled from {ref}, so there is no pull to undo.")
    root = Path(tree.source) if tree else undoing.pulled_tree(Path.cwd())
    report = undoing.undo(root)
    _show(report, as_json)
    return report


def _clone_here(workspace: "Workspace") -> Path:
    from onggi.trees.git import repository_root

    root = repository_root(Path.cwd())
    if not (root and workspace.directory):
        raise UsageError(
            f"No tree went from this machine to {workspace.name}. If it holds a repository, run "
            "this in a clone of that. Otherwise copy its files with `onggi sync down`."
        )
    return root


def _tree_of(workspace: "Workspace") -> "Exchanged | None":
    from onggi.pulling.exchanged import Exchanged
    from onggi.trees.git import reported

    with reported():
        trees = Exchanged.all_of(workspace.id)
    around = [each for each in trees if Path.cwd().is_relative_to(each.source)]
    if not around and len(trees) > 1:
        raise UsageError(f"{workspace.name} holds several trees. Run this in the one to pull.")
    if not trees:
        return None
    tree = max(around or trees, key=lambda each: len(each.source))
    if not Path(tree.source).is_dir():
        raise UsageError(f"{tree.source} is gone. Move it back, or use `onggi sync down`.")
    return tree


def _show(report: "Report", as_json: bool) -> None:
    if as_json:
        print_json(report.to_json())
    else:
        print(report.to_text(), flush=True)
