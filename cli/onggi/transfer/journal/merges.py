"""Finds out whether the user has committed or aborted a merge that a pull left unfinished."""

from collections.abc import Iterator
from pathlib import Path

from onggi.transfer.baseline.record import Baseline
from onggi.transfer.journal import store
from onggi.transfer.refs import MERGING, where
from onggi_common.trees.files import Disk
from onggi_common.trees.git import Repository, terminated
from onggi_common.trees.repositories import SYMBOLIC, read_text
from onggi_common.trees.state import FILES, Changes, Section, State, prefixes


def unresolved(root: Path, base: State) -> Section:
    """Gives a line for the report about each merge that is still unfinished."""
    return {
        f"the last pull's merge{where(prefix)}": (
            "it is still under way, so no file or commit was pulled. Resolve it and `git commit`, "
            "or `git merge --abort`, and pull again"
        )
        for prefix, repository, tip in _begun(root, base)
        if _is_under_way(repository, tip)
    }


def settle(baseline: Baseline) -> None:
    if moves := ended(baseline, baseline.state()):
        baseline.record_pull(moves)


def ended(baseline: Baseline, base: State) -> Changes:
    """Gives the changes to the baseline for the merges that have ended.

    An aborted merge counts as never pulled.
    """
    root, moves = Path(baseline.source), Changes()
    for prefix, repository, tip in _begun(root, base):
        if _is_under_way(repository, tip):
            continue
        moves[section := f"refs:{prefix}"] = {MERGING: None}
        branch = base[section]["HEAD"].removeprefix(SYMBOLIC)
        if _was_merged(repository, branch, tip):
            continue
        for _, entry in store.in_effect(root):
            ours = entry and not entry["undoes"] and store.baseline_of(entry) == baseline
            if ours and entry["taken"].get(section, {}).get(MERGING) == tip:
                moves[section] |= {branch: entry["base"][section].get(branch)}
                _rewind(root, prefix, entry, base, moves)
                break
    return moves


def _rewind(root: Path, prefix: str, entry: store.Entry, base: State, moves: Changes) -> None:
    disk, arrived, earlier = Disk(root), entry["after"].get(FILES, {}), entry["base"]
    inner = tuple(at for at in prefixes(base) if at != prefix and at.startswith(prefix))
    for path, taken in entry["taken"].get(FILES, {}).items():
        own = path.startswith(prefix) and not path.startswith(inner)
        # An uncommitted change that the pull brought survives the abort, unless the user discarded
        # it.
        stays = path in arrived and disk.value(path) == arrived[path]
        if own and not stays and base.get(FILES, {}).get(path) == taken:
            moves.setdefault(FILES, {})[path] = earlier[FILES][path]
    index, refs = f"index:{prefix}", f"refs:{prefix}"
    moves[index] = {name: earlier[index][name] for name in entry["taken"].get(index, {})}
    moves[refs] |= {n: old for n, old in earlier[refs].items() if n.startswith("refs/onggi/")}


def _begun(root: Path, base: State) -> Iterator[tuple[str, Repository, str]]:
    for prefix in prefixes(base):
        tip = base.get(f"refs:{prefix}", {}).get(MERGING)
        if tip and Disk(root).lstat(f"{prefix}.git"):
            yield prefix, Repository.at(root / prefix), tip


def _is_under_way(repository: Repository, tip: str) -> bool:
    return read_text(repository.git_directory / "MERGE_HEAD").strip() == tip


def _was_merged(repository: Repository, branch: str, tip: str) -> bool:
    """The reflog is searched too, since a rebase may have flattened the merge by now."""
    if not (now := repository.git("rev-parse", "-q", "--verify", branch, absent_ok=True)):
        return False
    held = (now + repository.git("rev-list", "--walk-reflogs", branch, "--")).split()
    span = terminated([tip, *(f"^{each}" for each in held)])
    return bool(repository.present([tip])) and not repository.git(
        "rev-list", "-1", "--stdin", stdin=span
    )
