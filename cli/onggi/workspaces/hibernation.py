"""Finds the work that a stop would cut short, and asks before `hibernate` or `down` ends it."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from onggi.api.client import Client
from onggi.api.models import Workspace
from onggi.connection import embedded
from onggi.errors import OnggiError
from onggi.state.servers import EMBEDDED
from onggi.ui.reporter import confirm, interactive, warn
from onggi.workspaces import descriptions

_NEWEST_RUNS = 20
_MOST_AT_ONCE = 16


def work_in(client: Client, workspace: Workspace) -> list[str]:
    """Gives one sentence if the workspace is busy. A run counts even before it starts there."""
    if workspace.status == "ready":
        workspace = client.workspace_now(workspace.id)
    busy = descriptions.busy_with(workspace)
    if not busy and workspace.status == "ready":
        runs = client.runs.list(workspace_id=workspace.id, limit=_NEWEST_RUNS)
        busy = "a run" if any(each.status == "running" for each in runs) else ""
    return [f"{workspace.name} is busy with {busy}"] if busy else []


def work_on_this_machine() -> list[str]:
    embedded.end_if_broken()
    if embedded.is_down():
        return []
    with contextlib.closing(Client(saved=EMBEDDED)) as client:
        workspaces = client.workspaces(quick=True)
        with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
            found = pool.map(lambda each: work_in(client, each), workspaces)
            return [sentence for work in found for sentence in work]


def agree_to_end(work: list[str], question: str, refusal: str, *, yes: bool) -> None:
    # A script is not refused: nobody is there to answer, and a stop keeps every file.
    if yes or not interactive():
        for each in work:
            warn(f"{each}, which this ends")
    elif work and not confirm(f"{'. '.join(work)}. {question}", yes=False):
        raise OnggiError(refusal)
