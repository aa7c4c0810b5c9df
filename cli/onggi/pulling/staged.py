"""Merges git's index entry by entry. A conflict is left in it as git would leave one."""

from collections.abc import Collection

from onggi.pulling import plumbing
from onggi.pulling.outcome import Outcome
from onggi.pulling.quarantine import Quarantine
from onggi_common.trees.repositories import GITLINK, INTENT_TO_ADD, SKIP_WORKTREE
from onggi_common.trees.state import Edits, Section, parents
from onggi_common.trees.wire import nonsense


def blobs(edits: Edits) -> set[str]:
    entries = (line.split(" ") for entry in edits.values() for line in (entry or "").splitlines())
    return {
        name for flags, mode, name, _ in entries if mode != GITLINK and INTENT_TO_ADD not in flags
    }


def merge_index(
    prefix: str,
    base: Section,
    here: Section,
    edits: Edits,
    shared: Section,
    protected: Collection[str],
    objects: Quarantine,
    outcome: Outcome,
) -> None:
    """`shared` holds the newer entries of a commit that both ends have checked out."""
    section, report = f"index:{prefix}", outcome.report
    if set(objects.kinds(blobs(edits)).values()) - {"blob", "missing"}:
        raise nonsense()
    staying = {path for path in here if edits.get(path, "") or here[path] != base.get(path)}
    staying |= here.keys() - edits.keys()
    folders = {parent for path in staying for parent in parents(path)}
    for path, new in edits.items():
        old, ours, theirs = _bare(base.get(path)), _bare(here.get(path)), _bare(new)
        label = f"{prefix}{path} (staged)"
        if theirs == old:
            continue
        if new and prefix + path in protected:
            report.skipped[label] = "yours is ignored or held back, and would go with a teleport"
            continue
        if new and (path in folders or not staying.isdisjoint(parents(path))):
            report.refused[label] = "it is a file at one end and a folder at the other"
            continue
        untouched = ours in (old, theirs) or (ours and ours == shared.get(path))
        old = None if "\n" in (old or "") else old  # a conflict is no base for its resolutions
        if untouched:
            result = theirs
        elif "\n" in f"{ours}{theirs}":
            report.refused[label] = "it is unmerged at one end; resolve it and `git add` it"
            continue
        elif not (result := _merged(old, ours, theirs, objects)):
            sides = enumerate((old, ours, theirs), 1)
            result = "\n".join(f"{entry[:-1]}{stage}" for stage, entry in sides if entry)
            report.conflicts[label] = "the index holds both sides; `git add` the one you want"
        outcome.taken[section][path] = new
        if result != ours:
            outcome.write(section, path, here.get(path), _flagged(result, here.get(path) or new))
            report.staged.append(prefix + path)


def _flagged(entry: str | None, model: str | None) -> str | None:
    """A file that lies outside a sparse checkout stays outside."""
    outside = SKIP_WORKTREE in (model or "").partition(" ")[0]
    return SKIP_WORKTREE + entry if outside and entry and "\n" not in entry else entry


def _bare(entry: str | None) -> str | None:
    """Without flags. `git add -N` stages nothing."""
    if not entry or INTENT_TO_ADD in entry.partition(" ")[0]:
        return None
    return "\n".join(f" {line.partition(' ')[2]}" for line in entry.split("\n"))


def _merged(
    old: str | None, ours: str | None, theirs: str | None, objects: Quarantine
) -> str | None:
    if not (old and ours and theirs):
        return None
    modes, names, _ = zip(*(entry.split() for entry in (ours, old, theirs)), strict=True)
    if not all(mode.startswith("100") for mode in modes):
        return None
    merged = plumbing.merge_lines(*(plumbing.blob(objects.directory, name) for name in names))
    if not merged or not merged[1]:
        return None
    return f" {modes[2] if modes[0] == modes[1] else modes[0]} {objects.store(merged[0])} 0"
