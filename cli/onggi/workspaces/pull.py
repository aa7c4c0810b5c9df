"""The whole of a pull: finds the local tree, merges the work, and pulls the conversations."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from onggi.api.client import Client
from onggi.api.models import Workspace
from onggi.connection.ssh import Ssh
from onggi.conversations.download import WorkspaceConversations, fetch_all
from onggi.conversations.helper import AgentHelper
from onggi.errors import OnggiError, UsageError
from onggi.git.queries import repository_root
from onggi.state.failures import reported
from onggi.text import listing
from onggi.transfer import moves
from onggi.transfer.baseline.record import Baseline
from onggi.transfer.pull import first_baseline, operation
from onggi.transfer.pull.outcome import Report
from onggi.ui.reporter import note
from onggi.workspaces import lookup
from onggi_common.trees.git import Repository
from onggi_common.trees.repositories import tips

_MOST_CHECKED = 4


def pull(
    client: Client,
    workspace: Workspace,
    directory: Path | None,
    on_merged: Callable[[Report], None] | None,
) -> Report:
    """Pulls a workspace. `on_merged` gets the report even if the conversations then fail.

    A program that passes no `directory` may be running in a repository of its own, so it gets the
    tree that was sent. A user who is in the wrong repository is refused.
    """
    here = directory or Path.cwd()
    if workspace.role == "watcher":
        raise OnggiError(f"you may only watch {workspace.name}; ask {workspace.owner} for its use")
    baseline = tree_of(workspace.id, here)
    if not (baseline or workspace.directory):
        raise UsageError(
            f"{workspace.name} holds no project. Copy its files with `onggi sync down`."
        )
    workspace = client.wake(workspace.id, note)
    started_in = [each.cwd for each in workspace.sessions]
    with Ssh(client.access(workspace.id), transfer=True) as ssh:
        if baseline:
            with reported():
                first_baseline.catch_up(ssh, baseline)
        else:
            baseline = _join(client, ssh, workspace, here, or_sent=not directory)
        root = Path(baseline.source)
        note(f"Pulling {workspace.name} into {root}")
        # The order matters. If the merge fails, the helper is ended first, and that frees the
        # thread.
        with ThreadPoolExecutor(1) as meanwhile, AgentHelper(ssh) as helper:
            found = meanwhile.submit(
                WorkspaceConversations, helper, workspace.id, baseline.directory, started_in
            )
            report = operation.pull(ssh, replace(baseline, name=workspace.name))
            if on_merged:
                on_merged(report)
            fetch_all(found.result(), root)
    return report


def tree_of(workspace_id: str, here: Path) -> Baseline | None:
    """Gives the baseline of the tree that holds `here`.

    From outside any copy of the project, it gives that of the tree that was sent. None means that
    this directory needs a first baseline.
    """
    with reported():
        if around := moves.baseline_around(here, workspace_id):
            return None if _is_in_inner_copy(around, here) else around
        trees = Baseline.all_of(workspace_id)
        existing = [each for each in trees if Path(each.source).is_dir()]
        if top := repository_root(here):
            existing = [each for each in existing if Path(each.source).is_relative_to(top)]
        elif any(first_baseline.resembles(here, each.state()) for each in trees):
            return None
    if len(existing) > 1:
        choices = listing([each.source for each in existing])
        raise UsageError(f"The workspace has several trees here. Run this in one of:\n{choices}")
    return next(iter(existing), None)


def _is_in_inner_copy(tree: Baseline, here: Path) -> bool:
    """Whether `here` is in a worktree or clone of the project that lies inside the project."""
    root = Path(tree.source)
    inner = (each for each in (here, *here.parents) if root in each.parents)
    if not any((each / ".git").exists() for each in inner) or not (top := repository_root(here)):
        return False
    state = tree.state()
    if root not in top.parents or f"refs:{top.relative_to(root)}/" in state:
        return False
    return bool(Repository.at(top).present(tips(state, "")))


def _join(client: Client, ssh: Ssh, workspace: Workspace, here: Path, or_sent: bool) -> Baseline:
    trees = Baseline.all_of(workspace.id)
    refusals = []
    candidates = dict.fromkeys((workspace.directory, *(each.directory for each in trees)))
    for directory in filter(None, candidates):
        try:
            baseline = first_baseline.adopt(ssh, workspace.id, directory, here)
        except first_baseline.UnrelatedError as error:
            refusals.append(error)
            continue
        if not lookup.last_workspace(client, root := Path(baseline.source)):
            lookup.remember(client, root, workspace.id)
        return baseline
    existing = [each for each in trees if Path(each.source).is_dir()]
    if or_sent and len(existing) == 1:
        return existing[0]
    known = "".join(f"in {each.source}, " for each in existing)
    raise UsageError(
        f"{refusals[0]} Run this {known}in an up-to-date clone of its repository, or copy its "
        "files with `onggi sync down`."
    )


def report_other_workspaces(client: Client, pulled_id: str, here: Path) -> None:
    """Names this directory's other workspaces that hold unpulled work. It wakes none of them."""
    with reported():
        own = moves.baseline_around(here, pulled_id)
        others = Baseline.all_at(Path(own.source)) if own else []
    if not (ids := dict.fromkeys(e.workspace_id for e in others if e.workspace_id != pulled_id)):
        return
    from onggi.workspaces import unpulled

    def finding(place: int, workspace: Workspace) -> str:
        if workspace.status != "ready":
            return f"not checked, as it is {workspace.status}"
        if place >= _MOST_CHECKED:
            return "not checked"
        try:
            with Ssh(client.access(workspace.id)) as ssh:
                lines = unpulled.describe(ssh, workspace)
        except (OnggiError, OSError):
            return "could not be checked"
        return ", ".join(lines[:3]) + f" and {len(lines) - 3} more" * (len(lines) > 3)

    listed = {each.id: each for each in client.workspaces(quick=True)}
    living = [listed[each] for each in ids if each in listed]
    with ThreadPoolExecutor(_MOST_CHECKED) as pool:
        found = zip(living, pool.map(finding, range(len(living)), living), strict=True)
        lines = [f"{each.name}: {words}" for each, words in found if words]
    if lines:
        note(
            f"This directory's other workspaces may hold work that was not pulled:\n"
            f"{listing(lines)}\n`onggi pull NAME` brings it home."
        )
