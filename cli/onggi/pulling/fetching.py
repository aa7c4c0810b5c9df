"""A whole pull: find the tree that a workspace's work belongs in, merge it, bring its talk home."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from onggi.client import Client
from onggi.conversations import remote as agents
from onggi.conversations.returning import Held, fetch_all
from onggi.errors import OnggiError, UsageError
from onggi.output import note
from onggi.pulling import adopting, merging
from onggi.pulling.exchanged import Exchanged
from onggi.pulling.outcome import Report
from onggi.records import Workspace
from onggi.ssh import Ssh
from onggi.trees.git import reported, repository_root


def pull(
    client: Client, workspace: Workspace, here: Path, on_merged: Callable[[Report], None] | None
) -> Report:
    """`on_merged` hears the report even if the conversations then fail."""
    if workspace.role == "watcher":
        raise OnggiError(f"you may only watch {workspace.name}; ask {workspace.owner} for its use")
    exchanged = tree_of(workspace, here)
    root = Path(exchanged.source) if exchanged else _clone_at(workspace, here)
    if not here.is_relative_to(root):
        note(f"Pulling into {root}")
    workspace = client.wake(workspace.id, note)
    started_in = [each.cwd for each in workspace.sessions]
    with Ssh(client.access(workspace.id), transfer=True) as ssh:
        exchanged = exchanged or adopting.adopt(ssh, workspace.id, workspace.directory, root)
        # In this order: if the merge fails, it is the connection's end that frees the thread.
        with ThreadPoolExecutor(1) as meanwhile, agents.connect(ssh) as remote:
            held = meanwhile.submit(Held, remote, workspace.id, exchanged.directory, started_in)
            report = merging.pull(ssh, exchanged)
            if on_merged:
                on_merged(report)
            fetch_all(held.result(), root)
    return report


def tree_of(workspace: Workspace, here: Path) -> Exchanged | None:
    with reported():
        trees = Exchanged.all_of(workspace.id)
    around = [each for each in trees if here.is_relative_to(each.source)]
    if not around and len(trees) > 1:
        raise UsageError(f"{workspace.name} holds several trees. Run this in the one to pull.")
    if not trees:
        return None
    tree = max(around or trees, key=lambda each: len(each.source))
    if not Path(tree.source).is_dir():
        raise UsageError(f"{tree.source} is gone. Move it back, or use `onggi sync down`.")
    return tree


def _clone_at(workspace: Workspace, here: Path) -> Path:
    root = repository_root(here)
    if not (root and workspace.directory):
        raise UsageError(
            f"No tree went from this machine to {workspace.name}. If it holds a repository, run "
            "this in a clone of that. Otherwise copy its files with `onggi sync down`."
        )
    return root
