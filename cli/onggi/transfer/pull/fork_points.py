"""Records the unpulled work that a fork shares with its original and with other forks.

Once that work has been pulled from one of them, it counts as the baseline for the others. Against
their older baseline it would arrive a second time, as a conflict or in place of a later revert.
"""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from onggi.connection.helper import HelperEndedError
from onggi.connection.ssh import Ssh
from onggi.state import folders
from onggi.state.json_file import JsonFile
from onggi.transfer.baseline.contents import Contents
from onggi.transfer.baseline.record import Baseline
from onggi.transfer.pull.helper import PullHelper
from onggi.transfer.pull.merge import index_merge
from onggi_common.trees.files import has_content
from onggi_common.trees.git import Repository, records, terminated
from onggi_common.trees.state import FILES, Changes, Edits, State
from onggi_common.trees.wire import exchange_name

_FOLDER = "fork-points-v1"
_TIMEOUT_SECONDS = 20


def mark(ssh: Ssh, fork: Baseline, point: str, relatives: Sequence[str]) -> None:
    """Records how a fork that nobody has used yet differs from its baseline.

    The record is stored for the fork and for each of its `relatives`.
    """
    base = fork.state()
    holders = [fork.workspace_id, *filter(Baseline.all_of, relatives)]
    with TemporaryDirectory(dir=folders.of_workspace(fork.workspace_id)) as folder:
        with PullHelper(ssh, fork.directory, timeout=_TIMEOUT_SECONDS) as helper:
            incoming = helper.incoming(base).changes
            wanted = [path for path, value in incoming.get(FILES, {}).items() if has_content(value)]
            # The contents only help to avoid a conflict later.
            with contextlib.suppress(HelperEndedError):
                helper.files(wanted, Path(folder))
        for holder in holders:
            Contents(holder).keep(Path(folder).iterdir())
    shared = {at: edits for at, edits in incoming.items() if at == FILES or at.startswith("index:")}
    if not shared:
        return
    old = {at: {name: base.get(at, {}).get(name) for name in shared[at]} for at in shared}
    for holder in holders:
        if not (path := _folder(holder, fork.directory) / f"{point}.json").exists():
            _file(path).write(time=time.time(), old=old, new=shared)


def already_pulled(baseline: Baseline, base: State) -> Changes:
    """Gives the changes to `base` for shared work that was already pulled from a relative."""
    moved: Changes = {}
    for path, point in _points(baseline):
        others = [
            (replace(baseline, workspace_id=each.parents[2].name).state(), _file(each).read())
            for each in folders.all_trees().glob(f"*/{_FOLDER}/{path.parent.name}/{path.name}")
            if each != path
        ]
        for at, name in _still_old(point, base):
            if any(_took(state, theirs, point, at, name) for state, theirs in others):
                moved.setdefault(at, {})[name] = point["new"][at][name]
    root = Path(baseline.source)
    return {
        at: edits if at == FILES else _stored(root / at.removeprefix("index:"), edits)
        for at, edits in moved.items()
    }


def drop_reverted(baseline: Baseline) -> None:
    """After a pull, forgets the shared work that this workspace has since reverted.

    Its baseline still has the old value, so the revert would otherwise be merged by every pull.
    """
    for path, point in _points(baseline):
        if reverted := list(_still_old(point, baseline.state())):
            for at, name in reverted:
                del point["old"][at][name], point["new"][at][name]
            _file(path).write(**point)


def _took(state: State, theirs: dict[str, Any], ours: dict[str, Any], at: str, name: str) -> bool:
    return bool(
        state
        and theirs
        and theirs["new"].get(at, {}).get(name, "") == ours["new"][at][name]
        and state.get(at, {}).get(name) != theirs["old"][at][name]
    )


def _still_old(point: dict[str, Any], base: State) -> Iterator[tuple[str, str]]:
    for at, values in point["old"].items():
        yield from ((at, name) for name in values if base.get(at, {}).get(name) == values[name])


def _stored(directory: Path, entries: Edits) -> Edits:
    """Keeps the index entries whose content git has here, since only those can serve as a base."""
    if not (directory / ".git").exists():
        return {}
    names = terminated(index_merge.blobs(entries))
    found = records(Repository.at(directory).git("cat-file", "--batch-check", stdin=names))
    missing = {line.split()[0] for line in found if line.endswith(" missing")}
    return {at: each for at, each in entries.items() if not missing & index_merge.blobs({at: each})}


def _points(baseline: Baseline) -> list[tuple[Path, dict[str, Any]]]:
    """Gives the fork points, oldest first."""
    paths = _folder(baseline.workspace_id, baseline.directory).glob("*.json")
    points = ((path, point) for path in paths if (point := _file(path).read()))
    return sorted(points, key=lambda each: each[1]["time"])


def _file(path: Path) -> JsonFile:
    advice = "Work that a fork shares with its original may come twice, or as a conflict."
    return JsonFile(path, advice, {"time": float, "old": dict, "new": dict})


def _folder(workspace_id: str, directory: str) -> Path:
    return folders.of_workspace(workspace_id) / _FOLDER / exchange_name(directory)
