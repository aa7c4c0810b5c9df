"""`onggi pull`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from onggi.commands.options import Json, OptionalRef, flag
from onggi.errors import ApiError, OnggiError, UsageError
from onggi.ui.output import print_json

if TYPE_CHECKING:
    from onggi.transfer.baseline.record import Baseline
    from onggi.transfer.pull.outcome import Report

Undo = Annotated[bool, flag("--undo", "Take back the last pull here, and keep what that removes.")]
Redo = Annotated[bool, flag("--redo", "Take back the last --undo here.")]


def pull(
    ref: OptionalRef = None, undo: Undo = False, redo: Redo = False, as_json: Json = False
) -> None:
    """Merge a workspace's commits and changes into your tree, and bring its conversation home."""
    if undo and redo:
        raise UsageError("--undo and --redo are opposites; give one of them")
    if undo or redo:
        _reverse(ref, redo, as_json)
        return
    report = _pull(ref, as_json)
    if report.refused:
        raise OnggiError("What was refused is unchanged here. Put its cause right and pull again.")
    if report.conflicts:
        raise OnggiError(
            "Both sides of each conflict are kept. Resolve them, or run `onggi pull --undo`."
        )


def _pull(ref: str | None, as_json: bool) -> "Report":
    from onggi import Client
    from onggi.workspaces.pull import report_other_workspaces

    client = Client(interactive=True)
    sandbox = client.open(ref)
    report = sandbox.pull(Path.cwd(), on_merged=lambda report: _show(report, as_json))
    if ref is None:
        report_other_workspaces(client.api, sandbox.id, Path.cwd())
    return report


def _reverse(ref: str | None, redoing: bool, as_json: bool) -> None:
    from onggi.transfer.pull.outcome import Report
    from onggi.transfer.pull.undo import pulled_tree, redo, undo

    def check(baseline: "Baseline") -> None:
        known = baseline.workspace_id
        if ref and ref != baseline.name and not known.startswith(ref) and _id_of(ref) != known:
            raise UsageError(
                f"The last pull here was from {baseline.name or known[:8]}, not from {ref}. "
                "Leave out the workspace to act on that one."
            )

    root = pulled_tree(Path.cwd()) or (ref and _tree_of(ref))
    if not root:
        raise UsageError(f"There is no pull to {'redo' if redoing else 'undo'} in {Path.cwd()}.")
    report = (redo if redoing else undo)(root, check)
    if as_json or report != Report():
        _show(report, as_json)
    if report.refused:
        raise OnggiError("What was refused is unchanged here.")


def _id_of(ref: str) -> str | None:
    from onggi.api.client import Client

    try:
        return Client().find(ref).id
    except ApiError as error:
        if error.status != 404:
            raise
        return None


def _tree_of(ref: str) -> Path | None:
    from onggi.workspaces.pull import tree_of

    tree = tree_of(found, Path.cwd()) if (found := _id_of(ref)) else None
    return Path(tree.source) if tree else None


def _show(report: "Report", as_json: bool) -> None:
    if as_json:
        print_json(report.to_json())
    else:
        print(report.to_text(), flush=True)
