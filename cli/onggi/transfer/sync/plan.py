"""Decides, from the two listings alone, what a sync writes and removes in either direction."""

import stat
from collections.abc import Collection

from onggi.transfer.guards.plan import Plan
from onggi_common.sync.listing import Entry, Kind, Listing
from onggi_common.sync.names import lineage, parent


def ambiguous_files(source: Listing, target: Listing) -> list[str]:
    """Gives the files that may differ although their sizes match, so that they must be hashed."""
    return [
        path
        for path, new in source.items()
        if (old := target.get(path))
        and old.kind == new.kind == Kind.FILE
        and old.size == new.size
        # Equal times in whole seconds prove nothing, since two quick edits can share one.
        and not (old.modified_ns == new.modified_ns and new.modified_ns % 10**9)
    ]


def make_plan(
    source: Listing, target: Listing, differing: Collection[str], strays: list[str]
) -> Plan:
    """`differing` has the ambiguous files that differ, and `strays` what may be deleted."""
    result = Plan()
    removals = set(strays)
    occupied = {above for path in target.keys() - removals for above in lineage(parent(path))}
    removals -= occupied
    entered = {""}
    for path, new in source.items():
        if parent(path) not in entered:
            continue
        old = target.get(path)
        if Kind.LEFT_OUT in (new.kind, old and old.kind):
            result.left_out.append(path)
        elif new.kind == Kind.SPECIAL:
            result.skipped[path] = "it is a device, socket or pipe"
        elif reason := _obstacle(new, old, path in occupied):
            result.refused[path] = reason
        else:
            if new.kind == Kind.FOLDER:
                entered.add(path)
            if not old or path in differing or not _alike(new, old):
                result.writes[path] = new
            if old and (old.kind == Kind.FOLDER) != (new.kind == Kind.FOLDER):
                removals.add(path)
    result.removals = sorted(removals, reverse=True)
    return result


def extra_paths(source: Listing, target: Listing) -> list[str]:
    """Gives the paths that the target has and the source is known to lack."""
    unknown = {path for path, entry in source.items() if entry.kind == Kind.LEFT_OUT}
    return [
        path
        for path, entry in target.items()
        if path not in source
        and entry.kind in (Kind.FILE, Kind.FOLDER, Kind.LINK)
        and unknown.isdisjoint(lineage(path))
    ]


def _obstacle(new: Entry, old: Entry | None, occupied: bool) -> str | None:
    if new.kind == Kind.UNREADABLE:
        return "it cannot be read"
    if old is None:
        return None
    if old.kind in (Kind.UNREADABLE, Kind.SPECIAL):
        return "what is there cannot be backed up"
    if new.kind == Kind.FOLDER and old.kind == Kind.LINK:
        return "a link is in the way"
    if new.kind != Kind.FOLDER and occupied:
        return "a folder is in the way"
    return None


def _alike(new: Entry, old: Entry) -> bool:
    same_mode = not (new.mode ^ old.mode) & stat.S_IXUSR
    return same_mode and (new.kind, new.size, new.link) == (old.kind, old.size, old.link)
