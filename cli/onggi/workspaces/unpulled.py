"""Finds the work that only a sandbox holds, before a command would lose or strand it.

The sandbox lists everything that is not on a git remote, and each item is looked for in the local
trees as they are now. So work that was pulled and then discarded is reported too.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from onggi.api.client import Client
from onggi.api.models import Workspace
from onggi.connection.ssh import Ssh
from onggi.conversations import download
from onggi.conversations.helper import AgentHelper
from onggi.errors import OnggiError
from onggi.state.failures import reported
from onggi.text import counted, listing, printable
from onggi.transfer import moves
from onggi.transfer.baseline.record import Baseline
from onggi.transfer.pull.helper import Inventory, PullHelper
from onggi.transfer.pull.local_work import LocalWork
from onggi.ui.reporter import warn
from onggi_common.trees.repositories import tips
from onggi_common.trees.state import FILES, Section

_TIMEOUT_SECONDS = 20
_MOST_LEFT = 10


@dataclass
class UnpulledWork:
    # A pull would bring the `unpulled` work. The `discarded` work was exchanged once already, so a
    # pull would not bring it again.
    unpulled: list[str] = field(default_factory=list)
    discarded: list[str] = field(default_factory=list)
    # `stranded` is work in git that no pull can bring. `left` has the files that git ignores, and
    # those outside the tree.
    stranded: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    # The advice on how to copy the first of `left`.
    copying: str = field(default="", compare=False)


def only_there(client: Client, workspace: Workspace) -> list[str]:
    """Gives the commits, stashes and edits that exist nowhere else.

    It never wakes the workspace.
    """
    if workspace.status != "ready":
        raise OnggiError(f"{workspace.name} is {workspace.status}")
    with Ssh(client.access(workspace.id)) as ssh:
        found = examine(ssh, workspace)
    return found.unpulled + found.discarded + found.stranded


def describe(ssh: Ssh, workspace: Workspace) -> list[str]:
    """Gives the commits, stashes and changed files that were neither pulled nor pushed."""
    return examine(ssh, workspace).unpulled


def examine(ssh: Ssh, workspace: Workspace) -> UnpulledWork:
    found = UnpulledWork()
    with reported():
        moves.follow(Path.cwd())
        trees: dict[str, list[LocalWork]] = defaultdict(list)
        for each in Baseline.all_of(workspace.id):
            trees[each.directory] += [LocalWork(each)] if Path(each.source).is_dir() else []
        if workspace.directory:
            trees.setdefault(workspace.directory, [])
        for directory, copies in trees.items():
            with PullHelper(ssh, directory, timeout=_TIMEOUT_SECONDS) as helper:
                inventory = helper.inventory(copies[0].base if copies else {}, list(trees))
                where = f"{directory}: " if len(trees) > 1 else ""
                _Comparison(inventory, copies, found, where).run(helper)
            roots = [copy.root for copy in copies]
            for name, path in inventory.extras.left_files(roots).items():
                found.left.append(name)
                if not found.copying:
                    tree = Baseline(workspace.id, str(roots[0]) if roots else ".", directory)
                    command = inventory.extras.copy_command(path, tree)
                    found.copying = command and f"To copy {printable(name)}: {command}"
    found.left = list(dict.fromkeys(found.left))
    return found


class _Comparison:
    """Compares one tree in the workspace with each of its copies on this machine."""

    def __init__(
        self, there: Inventory, copies: list[LocalWork], found: UnpulledWork, where: str
    ) -> None:
        self._there, self._extras, self._copies = there, there.extras, copies
        self._found, self._where = found, where

    def run(self, helper: PullHelper) -> None:
        there, copies = self._there, self._copies
        named = {prefix: self._named_tips(prefix) for prefix in there.tips}
        held = {prefix: self._held(prefix, named[prefix]) for prefix in there.tips}
        lacking = {
            prefix: {name: tip for name, tip in named[prefix].items() if tip not in held[prefix]}
            for prefix in there.tips
        }
        files = [
            path
            for path, value in there.files.items()
            if not any(copy.has_file(path, value) for copy in copies)
        ]
        safe = {prefix: list(commits) for prefix, commits in held.items()}
        counts, blobs = helper.details(lacking, safe, files if copies else [])
        for prefix in there.tips:
            self._add_repository(prefix, lacking[prefix], counts.get(prefix, {}), held[prefix])
        for path in sorted(files):
            self._add_file(path, *blobs.get(path, (None, None)))
        for path, blob in sorted(there.staged.items()):
            if not any(copy.has_blob(path, blob) for copy in copies):
                self._add(f"{path} (staged)", any(copy.had_staged(path, blob) for copy in copies))
        self._found.stranded += (self._where + name for name in self._extras.stranded)

    def _named_tips(self, prefix: str) -> Section:
        named = {
            name.removeprefix("refs/heads/").removeprefix("refs/"): tip
            for name, tip in self._there.tips[prefix].items()
        }
        for tip in self._extras.tips.get(prefix, ()):
            if commit := tip.head if tip.edits else tip.commit:
                named[f"the worktree {tip.place}" if tip.place else f"detached {commit[:10]}"] = (
                    commit
                )
        return named

    def _held(self, prefix: str, named: Section) -> set[str]:
        others = (tip.commit for tip in self._extras.tips.get(prefix, ()))
        asked = {*named.values(), *others, *self._extras.stashes.get(prefix, ())}
        held = (copy.commits(prefix, asked | tips(copy.base, prefix)) for copy in self._copies)
        return set().union(*held, *(copy.forks(prefix) for copy in self._copies))

    def _add_repository(
        self, prefix: str, lacking: Section, counts: dict[str, int], held: set[str]
    ) -> None:
        inside, copies = f" in {prefix}" if prefix else "", self._copies
        exchanged = {
            each for copy in copies for each in (*copy.brought(prefix), *tips(copy.base, prefix))
        }

        def is_here(commit: str, below: str | None) -> bool:
            applied = (copy.has_applied(prefix, commit, below) for copy in copies)
            return commit in held or (commit in exchanged and any(applied))

        for name, count in counts.items():
            self._add(
                f"{counted(count, 'commit')} on {name}{inside}", lacking.get(name) in exchanged
            )
        only = [
            each for each in self._extras.stashes.get(prefix, ()) if not is_here(each, f"{each}^")
        ]
        for dropped in (False, True):
            if count := sum((each in exchanged) == dropped for each in only):
                self._add(f"{count} stash{'es' * (count > 1)}{inside}", dropped)
        needed = set(self._there.lfs.get(prefix, ()))
        if count := len(
            needed.intersection(*(copy.lacking_lfs(prefix, needed) for copy in copies))
        ):
            self._add(f"{counted(count, 'Git LFS object')}{inside}", exchanged=False)
        for tip in self._extras.tips.get(prefix, ()):
            if tip.edits and not is_here(tip.commit, tip.head):
                self._add(f"edits in the worktree {tip.place}", tip.commit in exchanged)

    def _add_file(self, path: str, original: str | None, blob: str | None) -> None:
        value, copies = self._there.files[path], self._copies
        exchanged = any(copy.base.get(FILES, {}).get(path) == value for copy in copies)
        # If a deletion was pulled and then reverted here, no work is lost.
        if not (exchanged and value is None) and not any(
            copy.has_edited_since(path, value, original)
            or (exchanged and copy.has_blob(path, blob))
            for copy in copies
        ):
            self._add(path, exchanged)

    def _add(self, line: str, exchanged: bool) -> None:
        (self._found.discarded if exchanged else self._found.unpulled).append(self._where + line)


def describe_conversations(ssh: Ssh, workspace: Workspace) -> list[str]:
    if not workspace.directory:
        return []
    with reported():
        trees = [each for each in Baseline.all_of(workspace.id) if Path(each.source).is_dir()]
        roots = {each.directory: Path(each.source) for each in trees}
    with AgentHelper(ssh, timeout=_TIMEOUT_SECONDS) as helper:
        root = roots.get(workspace.directory)
        return download.unpulled(helper, workspace.id, workspace.directory, root)


def warn_of(
    client: Client, workspace: Workspace, *, deleting: bool = True, advise: bool = True
) -> None:
    for warning in warnings(client, workspace, deleting=deleting, advise=advise):
        warn(warning)


def warnings(
    client: Client,
    workspace: Workspace,
    most: int = 20,
    *,
    deleting: bool = True,
    advise: bool = True,
) -> list[str]:
    """Gives the warnings about a workspace's unpulled work.

    It never wakes the workspace and never fails, since a broken or outdated one must still be
    deletable. Without `deleting`, it names only what a pull would bring.
    """
    name, ref = workspace.name, workspace.id[:8]
    unchecked = f"{name} was not checked for work that has not been pulled"
    remedy = f"`onggi pull {ref}` brings it home."
    if workspace.status != "ready":
        advice = f". If it holds any, {remedy}" if workspace.asleep and advise else ""
        return [f"{unchecked}, as it is {workspace.status}{advice}"]
    said, found = [], UnpulledWork()
    try:
        with Ssh(client.access(workspace.id)) as ssh:
            found = examine(ssh, workspace)
            found.unpulled[:0] = describe_conversations(ssh, workspace)
    except (OnggiError, OSError) as error:
        said.append(f"{unchecked}: {error}")
    if found.unpulled:
        held = f"{name} holds work that was neither pulled nor pushed"
        said.append(f"{held}:\n{listing(found.unpulled, most)}" + f"\n{remedy}" * advise)
    if found.discarded and deleting:
        held = f"{name} holds work that this machine no longer does"
        advice = (
            "\nA pull does not bring it twice. If the last pull brought it, run "
            f"`onggi pull --undo` and then `onggi pull {ref}`. Otherwise commit it on a new branch "
            "there, and pull that."
        )
        said.append(f"{held}:\n{listing(found.discarded, most)}{advice * advise}")
    if (left := found.stranded + found.left) and deleting:
        held = f"{name} holds files that no pull brings"
        advice = f"\n{found.copying}" if advise and found.copying else ""
        said.append(f"{held}:\n{listing(left, min(most, _MOST_LEFT))}{advice}")
    return said
