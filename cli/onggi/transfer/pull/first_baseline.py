"""Works out a baseline for a directory that has no record of an exchange with the workspace.

That happens in a second clone or a teammate's, in a directory that the stock client uploaded, and
after a record was damaged. If the tree was uploaded from this very directory, the baseline is the
tree as it arrived.

Otherwise the baseline is the newest commit that both ends' HEADs descend from. It names no branch,
so the first pull can neither delete nor rewrite one. It is then updated with every value that the
workspace is known to have had and that this directory has too.
"""

import itertools
import os
from pathlib import Path

from onggi.connection.ssh import Ssh
from onggi.errors import UsageError
from onggi.git.queries import repository_root
from onggi.state import directories, places
from onggi.state.failures import reported
from onggi.transfer import plumbing
from onggi.transfer.baseline.contents import Contents
from onggi.transfer.baseline.record import Baseline, Record
from onggi.transfer.journal import store
from onggi.transfer.locks import exclusive
from onggi.transfer.pull.apply import tree_writer
from onggi.transfer.pull.helper import PullHelper
from onggi.transfer.pull.uploads import Upload, UploadsHelper
from onggi.transfer.refs import ADOPTED, head_commit
from onggi_common.trees.files import DIRECTORY, LINK, Disk, has_content
from onggi_common.trees.git import Repository, tree_entries
from onggi_common.trees.landmarks import DirectoryTimes, landmarks
from onggi_common.trees.repositories import GITLINK, SYMBOLIC, read_refs
from onggi_common.trees.state import FILES, Changes, Section, State, changed, difference

_LINK_MODE = "120000"
_SAMPLED_FILES = 100


class UnrelatedError(UsageError):
    """This directory is not a copy of the one in the workspace."""


def adopt(ssh: Ssh, workspace_id: str, directory: str, here: Path) -> Baseline:
    """Creates the baseline of the tree that holds `here`."""
    with reported(), UploadsHelper(ssh, directory) as helper:
        uploads = helper.uploads()
        top = repository_root(here)
        above = (Baseline(workspace_id, str(each), directory) for each in (here, *here.parents))
        pairs = itertools.product(above, uploads)
        baseline, own = next(
            ((tree, upload) for tree, upload in pairs if _came_from(upload, tree, top)),
            (Baseline(workspace_id, str(top or here), directory), None),
        )
        root = Path(baseline.source)
        with exclusive(root):
            states = [each.state for each in uploads]
            if own:
                helper.keep_copies(workspace_id)
                base, states = own.state, states[uploads.index(own) + 1 :]
                base = _replayed(baseline, base)
            else:
                others = Baseline.all_of(workspace_id)
                recorded = [tree.state() for tree in others if tree.directory == directory]
                # Outside git, only our own records can show that this directory is the project.
                base, states = _stand_in(ssh, baseline, states + recorded if top else recorded)
            for state in states:
                incoming = difference(
                    base, state if own else state | {"refs:": base.get("refs:", {})}
                )
                base = changed(base, _also_here(baseline, base, incoming))
            baseline.begin(base, upload=uploads[-1].id if own else "")
    return baseline


def catch_up(ssh: Ssh, baseline: Baseline) -> None:
    """Updates the baseline if the stock client, which leaves no record here, has uploaded again."""
    if not (seen := (baseline.read() or Record()).upload):
        return
    with UploadsHelper(ssh, baseline.directory) as helper:
        latest = next(reversed(helper.uploads()), None)
    if latest and latest.id != seen:
        with exclusive(Path(baseline.source)):
            base = baseline.state()
            moved = _also_here(baseline, base, difference(base, latest.state))
            baseline.record_upload(changed(base, moved), latest.id)


def resembles(root: Path, state: State) -> bool:
    """Whether a directory outside git is a copy of this tree, possibly with edits."""
    files = (each for each in state.get(FILES, {}).items() if has_content(each[1]))
    sample, disk = dict(itertools.islice(files, _SAMPLED_FILES)), Disk(root)
    found = [path for path in sample if disk.lstat(path)]
    return 2 * len(found) > len(sample) and any(disk.value(at) == sample[at] for at in found)


def _came_from(upload: Upload, tree: Baseline, top: Path | None) -> bool:
    """Whether the upload provably came from this tree.

    The sandbox's word is not enough: it could name any path, or make a few guesses, to have the
    user's home directory treated as its project.
    """
    root, refs = Path(tree.source), upload.state.get("refs:")
    if refs:
        commit = head_commit(refs) if "HEAD" in refs else None
        if not (commit and (root / ".git").exists() and Repository.at(root).present([commit])):
            return False
    if upload.source == tree.source and _lost_its_record(tree):
        return True
    if not (top and root.is_relative_to(top)):  # The stock client uploads only from a repository.
        return False
    # From a subfolder or a linked worktree the client sends no commit, so more times must match.
    matches = DirectoryTimes(root).matches(upload.landmarks)
    return matches > (0 if refs else len(landmarks(root)) // 2)


def _lost_its_record(tree: Baseline) -> bool:
    return tree.was_damaged() and (
        tree.source in places.paths() or tree.source in directories.sent_to(tree.workspace_id)
    )


def _replayed(baseline: Baseline, base: State) -> State:
    """Applies the journal's pulls to the baseline, skipping values that started from another."""
    journal = store.listed(store.folder_of(Path(baseline.source)))
    for entry in filter(None, map(store.load, journal)):
        if store.baseline_of(entry) == baseline:
            for section in entry["taken"].keys() & base.keys():
                was, now = entry["base"][section], base.get(section, {})
                taken = entry["taken"][section].items()
                base = changed(base, {section: {n: v for n, v in taken if was[n] == now.get(n)}})
    return base


def _stand_in(ssh: Ssh, baseline: Baseline, states: list[State]) -> tuple[State, list[State]]:
    """Gives a baseline from a shared commit, and those of `states` that can improve on it."""
    root, directory = Path(baseline.source), baseline.directory
    if not (root / ".git").exists():
        if not (similar := [each for each in states if resembles(root, each)]):
            raise UnrelatedError(f"{root} is no copy of {directory} in the workspace.")
        return {}, similar
    repository = Repository.at(root)
    ours = set(repository.git("rev-list", "--ignore-missing", "HEAD", "--").split())
    with PullHelper(ssh, directory) as helper:
        commit = next((each for each in helper.history() if each in ours), None)
    if not commit:
        raise UnrelatedError(
            f"The branch checked out in {root} shares no commit with {directory} in the workspace."
        )
    tree = tree_entries(root, commit)
    head = read_refs(repository)["HEAD"]
    base = {
        FILES: _files(root, tree),
        "index:": {path: f" {mode} {name} 0" for path, (mode, name) in tree.items()},
        "refs:": {"HEAD": head if head.startswith(SYMBOLIC) else commit, ADOPTED: commit},
    }
    # A state from before that commit would make a local revert look like no change.
    heads = ((each, each.get("refs:", {})) for each in states)
    return base, [each for each, refs in heads if "HEAD" in refs and head_commit(refs) == commit]


def _also_here(baseline: Baseline, base: State, changes: Changes) -> Changes:
    """Gives those of the workspace's changes that this directory has too."""
    root, moved = Path(baseline.source), {}
    for section in changes.keys() & {FILES, *(("index:", "refs:") if "refs:" in base else ())}:
        present = tree_writer.present(root, section, edits := changes[section])
        moved[section] = {name: value for name, value in edits.items() if present[name] == value}
    Contents(baseline.workspace_id).keep(root / path for path in moved.get(FILES, ()))
    return moved


def _files(root: Path, tree: dict[str, tuple[str, str]]) -> Section:
    files = {path: DIRECTORY for path, (mode, _) in tree.items() if mode == GITLINK}
    links = {name for mode, name in tree.values() if mode == _LINK_MODE}
    targets = {name: b"".join(blocks) for name, blocks in plumbing.read_blobs(root, links)}
    names = {name for mode, name in tree.values() if mode != GITLINK}
    digests = {name: plumbing.digest(blocks) for name, blocks in plumbing.read_blobs(root, names)}
    for path, (mode, name) in tree.items():
        if mode == GITLINK:
            continue
        if name not in digests:
            raise UsageError(f"{root} lacks the content of {path}. Pull in a full clone.")
        if mode == _LINK_MODE:
            files[path] = LINK + os.fsdecode(targets[name])
        else:
            files[path] = f"{'executable' if mode == '100755' else 'file'} {digests[name]}"
    return files
