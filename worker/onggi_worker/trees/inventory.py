"""Lists all of a tree's work that is not on a remote, for the laptop to compare with what it holds.

The baseline is no help here, since the laptop may have discarded any part of it since.
"""

from collections.abc import Iterable, Mapping

from onggi_common.trees.files import DIRECTORY, has_content
from onggi_common.trees.git import Repository, records, terminated
from onggi_common.trees.repositories import GITLINK, SYMBOLIC
from onggi_common.trees.state import FILES, Edits, Section, owner_of
from onggi_worker.trees.local_state import TreeScan


def commits_by_name(
    repository: Repository, tips: Mapping[str, str], safe: Iterable[str]
) -> dict[str, int]:
    """Counts the commits that neither `safe` nor a remote holds.

    Each is counted under the first name that reaches it.
    """
    starts = terminated([*tips.values(), *(f"^{commit}" for commit in safe)])
    options = ("--parents", "--ignore-missing", "--stdin", "--not", "--remotes")
    lines = (line.split() for line in records(repository.git("rev-list", *options, stdin=starts)))
    uncounted = {commit: before for commit, *before in lines}
    counts = {}
    for name, tip in tips.items():
        earlier, waiting = len(uncounted), [tip]
        while waiting:
            waiting += uncounted.pop(waiting.pop(), ())
        if count := earlier - len(uncounted):
            counts[name] = count
    return counts


class Inventory:
    def __init__(self, scan: TreeScan) -> None:
        self._scan = scan
        self.tips = {prefix: self._tips(prefix) for prefix in scan.repositories}
        # By path: what an uncommitted file holds, and its blobs in HEAD and in the index.
        self.files: Edits = {}
        self._committed: Section = {}
        self.staged: Section = {}
        for prefix in scan.repositories:
            self._add_tracked(prefix)
        tracked = {at + name for at in scan.repositories for name in scan.state[f"index:{at}"]}
        self.files |= {path: value for path, value in scan.files.items() if path not in tracked}
        self.files = {path: value for path, value in self.files.items() if value != DIRECTORY}

    def blobs(self, paths: Iterable[str]) -> dict[str, list[str | None]]:
        """Gives each file's blob in HEAD, and the blob that git would make of it now."""
        found: dict[str, list[str | None]] = {p: [self._committed.get(p), None] for p in paths}
        owned: dict[str, list[str]] = {}
        for path in found:
            prefix = owner_of(path, self._scan.repositories)
            # Git reads one name a line, and takes a leading quote for C's quoting.
            if prefix is not None and has_content(self.files.get(path)) and "\n" not in path:
                owned.setdefault(prefix, []).append(path)
        for prefix, inside in owned.items():
            names = terminated(f"./{path.removeprefix(prefix)}" for path in inside)
            hashed = self._scan.repositories[prefix].git(
                "hash-object", "--stdin-paths", stdin=names
            )
            for path, blob in zip(inside, hashed.split(), strict=True):
                found[path][1] = blob
        return found

    def _tips(self, prefix: str) -> Section:
        """Gives the commit of each ref that may hold work. The checked-out one comes first."""
        repository, refs = self._scan.repositories[prefix], self._scan.state[f"refs:{prefix}"]
        first = refs["HEAD"].removeprefix(SYMBOLIC) if SYMBOLIC in refs["HEAD"] else "HEAD"
        own = (
            name for name in refs if name.startswith(("refs/heads/", "refs/tags/", "refs/notes/"))
        )
        names = [n for n in dict.fromkeys((first, *own)) if SYMBOLIC not in refs.get(n, SYMBOLIC)]
        asked = terminated(f"{refs[name]}^{{commit}}" for name in names)
        peeled = repository.git("cat-file", "--batch-check=%(objectname)", "--buffer", stdin=asked)
        return {n: tip for n, tip in zip(names, records(peeled), strict=True) if " " not in tip}

    def _add_tracked(self, prefix: str) -> None:
        scan, repository = self._scan, self._scan.repositories[prefix]
        options = ("--porcelain=v2", "-z", "--no-renames", "-uno", "--ignore-submodules=dirty")
        for record in records(repository.git("status", *options), "\0"):
            if record.startswith("#"):
                continue
            fields = record.split(" ", 8 if record[0] == "1" else 10)
            path = prefix + fields[-1]
            self.files[path] = scan.files.get(path)
            if record[0] == "1":
                _, codes, _, _, mode, _, committed, staged, _ = fields
                if committed != repository.null_id:
                    self._committed[path] = committed
                if "." not in codes and mode != GITLINK and staged != repository.null_id:
                    self.staged[path] = staged
        # Git's status does not look at a file that is marked as skipped or as unchanged.
        base_files = scan.base.get(FILES, {})
        for name, entry in scan.state[f"index:{prefix}"].items():
            path = prefix + name
            if entry[0] != " " and scan.files.get(path) not in (None, base_files.get(path)):
                self.files[path] = scan.files[path]
