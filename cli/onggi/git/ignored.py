"""Asks git which paths it ignores on this machine, whether or not they exist here.

The innermost repository that holds a path decides. Outside any repository git is given an empty
temporary one, so that `.gitignore` files count there too.
"""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from onggi.state.unignored import Unignored
from onggi_common.sync.listing import Entry, Kind
from onggi_common.sync.names import lineage, parent
from onggi_common.trees.git import TreeError, git, records, terminated
from onggi_common.trees.repositories import GITLINK


def _is_top(folder: str) -> bool:
    if not os.path.exists(f"{folder}/.git"):
        return False
    try:
        git(Path(folder), "rev-parse", "--resolve-git-dir", ".git")
    except TreeError:  # The `.git` is broken, so git treats the folder as an ordinary one.
        return False
    return True


def _check(top: str, names: Iterable[str], *, is_repository: bool) -> list[str]:
    """Gives those of the names that git ignores."""
    # Without --no-index, git would search the index again for every path.
    check, asked = ("check-ignore", "--no-index", "-z", "--stdin"), terminated(names, "\0")
    if is_repository:
        return records(git(Path(top), *check, stdin=asked, absent_ok=True), "\0")
    with tempfile.TemporaryDirectory(prefix="onggi-") as empty:
        git(Path(empty), "init", "--quiet", "--bare", "--template=")
        borrowed = (f"--git-dir={empty}", "--work-tree=.", "-c", f"core.excludesFile={os.devnull}")
        return records(git(Path(top), *borrowed, *check, stdin=asked, absent_ok=True), "\0")


class Ignores:
    def __init__(self, root: str) -> None:
        self._root = os.path.realpath(root)
        self._tops: dict[str, str | None] = {"": None}
        self._indexes: dict[str, tuple[set[str], set[str]]] = {}
        self._unignored = Unignored()
        self._ruled: dict[str, bool] = {}

    def top(self, folder: str) -> str | None:
        """Gives the top of the repository that holds this real path."""
        if folder not in self._tops:
            for each in reversed(lineage(folder)[:-1]):
                if each not in self._tops:
                    self._tops[each] = each if _is_top(each) else self._tops[parent(each)]
        return self._tops[folder]

    def ignored(self, entries: Mapping[str, Entry], inside: str | None = None) -> set[str]:
        """Gives the paths that git ignores, or ignored until a sandbox's `.gitignore` arrived.

        With `inside`, only the rules of repositories at or below that real path count.
        """
        untracked = self._untracked(entries, inside)
        held = {path for path, top, name in untracked if self._unignored.holds(top, name)}
        return held | self.ignored_by_git(entries, inside)

    def ignored_by_git(self, entries: Mapping[str, Entry], inside: str | None = None) -> set[str]:
        questions: dict[str, dict[str, str]] = defaultdict(dict)
        for path, top, name in self._untracked(entries, inside):
            if not self.top(top) and not self._has_rules(top, parent(name)):
                continue
            # "./" turns pathspec magic off. A final slash tells git that an absent path is a
            # folder.
            absent = entries[path].kind == Kind.FOLDER and not os.path.lexists(f"{top}/{name}")
            questions[top][f"./{name}{'/' if absent else ''}"] = path
        return {
            asked[answer]
            for top, asked in questions.items()
            for answer in _check(top, asked, is_repository=self.top(top) == top)
        }

    def tracked(self, path: str) -> bool:
        top, name = self.locate(path)
        return top is not None and name in self._index(top)[0]

    def not_checked_out(self, path: str) -> bool:
        """Whether a sparse checkout or an uninitialised submodule explains the path's absence."""
        top, name = self.locate(path)
        return top is not None and not self._index(top)[1].isdisjoint(lineage(name))

    def _untracked(
        self, entries: Mapping[str, Entry], inside: str | None
    ) -> Iterator[tuple[str, str, str]]:
        """Gives each untracked path, the top of its repository or project, and its name there."""
        for path, entry in entries.items():
            top, name = self.locate(path)
            if entry.kind == Kind.LEFT_OUT or (top and name in self._index(top)[0]):
                continue
            if not top:
                top = inside or self._plain_top
                name = os.path.join(self._root, path).removeprefix(f"{top}/")
            if not name.startswith("/") and (not inside or f"{top}/".startswith(f"{inside}/")):
                yield path, top, name

    @cached_property
    def _plain_top(self) -> str:
        """Gives the outermost folder whose `.gitignore` counts. The home's own never does."""
        home = Path.home().resolve()
        for top in reversed(lineage(self._root)[1:-1]):
            if home.is_relative_to(top) or not os.path.isfile(f"{top}/.gitignore"):
                continue
            # A folder whose rules ignore the root itself belongs to another project.
            if not _check(top, [f".{self._root.removeprefix(top)}"], is_repository=False):
                return top
        return self._root

    def _has_rules(self, top: str, folder: str) -> bool:
        if (whole := f"{top}/{folder}") not in self._ruled:
            above = bool(folder) and self._has_rules(top, parent(folder))
            self._ruled[whole] = above or os.path.isfile(f"{whole}/.gitignore")
        return self._ruled[whole]

    def locate(self, path: str) -> tuple[str | None, str]:
        """Gives the top of the path's repository, and the path's name there."""
        whole = os.path.join(self._root, path)
        top = self.top(parent(whole))
        return top, whole.removeprefix(f"{top}/")

    def _index(self, top: str) -> tuple[set[str], set[str]]:
        """Gives the tracked paths with their folders, and the paths that are not checked out."""
        if top not in self._indexes:
            tracked, absent = set(), set()
            for record in records(git(Path(top), "ls-files", "-z", "-t", "--stage"), "\0"):
                details, _, name = record.partition("\t")
                tracked.add(name)
                # The fields are TAG MODE ID STAGE.
                if details[0] == "S" or details.startswith(GITLINK, 2):
                    absent.add(name)
            for folder in set(map(parent, tracked)):
                tracked.update(lineage(folder))
            self._indexes[top] = tracked, absent
        return self._indexes[top]
