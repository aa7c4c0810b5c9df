"""Works out what git's attributes would do to files here, without running any filter.

A clean filter, such as git-crypt's, stays on this machine. So content that the workspace commits or
stages under one has bypassed it. That content may be pulled as a file, but never into git.
"""

import functools
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from onggi.transfer.pull.merge import index_merge
from onggi.transfer.pull.quarantine import Quarantine
from onggi_common.trees.git import Repository, records, terminated
from onggi_common.trees.repositories import SYMBOLIC, read_refs
from onggi_common.trees.state import Edits, Section

_UNSPECIFIED = "unspecified"


class Filters:
    def __init__(self, repository: Repository, objects: Quarantine) -> None:
        self._repository, self._objects = repository, objects

    @functools.cached_property
    def names(self) -> set[str]:
        """The clean filters that are set up here, except Git LFS's, which the workspace has too."""
        settings = self._objects.settings.items()
        found = (
            re.fullmatch(r"filter\.(.+)\.(?:clean|process)", key) for key, on in settings if on
        )
        return {match[1] for match in found if match} - {"lfs"}

    def line_endings(self, paths: Collection[str]) -> dict[str, bool]:
        """Tells for each path whether a checkout gives it CRLF.

        A path that a checkout changes in any other way is left out.
        """
        objects = self._objects
        asked = self._attributes(paths, "filter", "working-tree-encoding", "eol", "text")
        native = objects.settings.get("core.eol", "").lower() == "crlf"
        return {
            path: text != "unset"
            and eol != "lf"
            and (
                eol == "crlf" or objects.is_on("core.autocrlf") or (native and text != _UNSPECIFIED)
            )
            for path, (name, encoding, eol, text) in asked.items()
            if name not in self.names and encoding in (_UNSPECIFIED, "unset")
        }

    def _filtered(self, paths: Collection[str], commits: Iterable[str] = ()) -> set[str]:
        """Gives the paths that have a clean filter here, or would have in HEAD or in `commits`."""
        if not (paths and self.names):
            return set()
        found = {
            path
            for path, (name,) in self._attributes(paths, "filter").items()
            if name in self.names
        }
        # HEAD is checked too, because a pull may have changed the rules on disk but cannot have
        # committed.
        for commit in (*self._repository.present(["HEAD"]), *commits):
            self._objects.git("read-tree", commit)
            question = ("check-attr", "--cached", "-z", "--stdin", "filter")
            fields = records(self._objects.git(*question, stdin=terminated(paths, "\0")), "\0")
            found.update(
                at for at, name in zip(fields[::3], fields[2::3], strict=True) if name in self.names
            )
        return found

    def unfiltered(self, tips: Collection[str]) -> Section:
        """For each tip whose new commits bypassed a filter, gives one affected path."""
        if not (tips and self.names):
            return {}
        git = self._objects.git
        known = (tip for tip in read_refs(self._repository).values() if SYMBOLIC not in tip)
        span = terminated([*tips, *(f"^{tip}" for tip in known)])
        history = records(
            git("rev-list", "--parents", "--topo-order", "--reverse", "--stdin", stdin=span)
        )
        options = ("--objects", "--no-object-names", "--missing=allow-any", "--stdin")
        new = set(git("rev-list", *options, stdin=span).split())
        added = self._added([line.split()[0] for line in history], new)
        ruling = (at for at, paths in added.items() if any(map(_is_attributes, paths)))
        filtered = self._filtered(set().union(*added.values()), ruling)
        held: Section = {}
        for commit, *parents in map(str.split, history):
            inherited = (held[parent] for parent in parents if parent in held)
            if path := next(inherited, None) or min(added[commit] & filtered, default=None):
                held[commit] = path
        peeled = git(
            "cat-file",
            "--batch-check=%(objectname)",
            stdin=terminated(f"{tip}^{{}}" for tip in tips),
        )
        return {tip: held[at] for tip, at in zip(tips, records(peeled), strict=True) if at in held}

    def unfiltered_entries(self, edits: Edits, base: Section, commit: str | None) -> set[str]:
        """Gives the paths whose new index entries bypassed a filter.

        `commit` is known to be safe.
        """
        if not (any(edits.values()) and self.names):
            return set()
        tree = self._objects.tree(commit) if commit else {}
        known = index_merge.blobs(dict(base)) | {entry.split()[1] for entry in tree.values()}
        new = [path for path in edits if index_merge.blobs({path: edits[path]}) - known]
        # The workspace's own attributes count too, since they are about to arrive.
        rules = {at: it for at, it in edits.items() if it and _is_attributes(at) and "\n" not in it}
        trees = [commit] if commit else []
        if rules:
            self._objects.git("read-tree", *trees or ["--empty"])
            entries = (f"{entry.partition(' ')[2]}\t{path}" for path, entry in rules.items())
            self._objects.git("update-index", "-z", "--index-info", stdin=terminated(entries, "\0"))
            trees.append(self._objects.git("write-tree", "--missing-ok")[:-1])
        return self._filtered(new, trees)

    def _added(self, commits: list[str], new: set[str]) -> dict[str, set[str]]:
        """Gives, for each commit, the paths where it writes a blob that is among the `new` ones."""
        options = ("--stdin", "-r", "-m", "-z", "--root", "--no-renames")
        fields = iter(
            records(self._objects.git("diff-tree", *options, stdin=terminated(commits)), "\0")
        )
        added: dict[str, set[str]] = {commit: set() for commit in commits}
        paths: set[str] = set()
        for field in fields:
            if not field.startswith(":"):
                paths = added[field]
                continue
            path, (_, mode, _, blob, _) = next(fields), field.split()
            if mode.startswith("100") and blob in new:
                paths.add(path)
        return added

    def _attributes(self, paths: Collection[str], *names: str) -> dict[str, list[str]]:
        if not paths:
            return {}
        asked = terminated(paths, "\0")
        values = records(
            self._repository.git("check-attr", "-z", "--stdin", *names, stdin=asked), "\0"
        )[2::3]
        return {path: values[n * len(names) : (n + 1) * len(names)] for n, path in enumerate(paths)}


def _is_attributes(path: str) -> bool:
    return Path(path).name == ".gitattributes"
