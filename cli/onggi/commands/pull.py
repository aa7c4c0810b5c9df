"""`onggi pull`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from onggi.commands.options import Json, OptionalRef
from onggi.errors import OnggiError, UsageError
from onggi.output import print_json

if TYPE_CHECKING:
    from onggi.pulling.outcome import Report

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
    from onggi import Client

    return Client(interactive=True).open(ref).pull(on_merged=lambda report: _show(report, as_json))


def _undo(ref: str | None, as_json: bool) -> "Report":
    from onggi.client import Client
    from onggi.pulling import undoing
    from onggi.pulling.fetching import tree_of

    tree = tree_of(Client().find(ref), Path.cwd()) if ref else None
    if ref and not tree:
        raise UsageError(f"Nothing was pulled from {ref}, so there is no pull to undo.")
    root = Path(tree.source) if tree else undoing.pulled_tree(Path.cwd())
    report = undoing.undo(root)
    _show(report, as_json)
    return report


def _show(report: "Report", as_json: bool) -> None:
    if as_json:
        print_json(report.to_json())
    else:
        print(report.to_text(), flush=True)
