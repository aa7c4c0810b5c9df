"""A whole pull: find the tree that a workspace's work belongs in, merge it, bring its talk home."""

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
    """`on_merged` hears the report even if the conversations then fail.

    A program that names no `directory` may well run in a repository of its own. It then means the
    tree that was sent, while a user in the wrong repository is refused.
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
        # In this order: if the merge fails, it is the connection's end that frees the thread.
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
    """The tree that `here` lies in; from outside any copy of the project, the one that was sent.

    None means that this directory has to be given a base first.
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
    """Whether it lies in a worktree or clone of the project that is kept inside the project."""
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
