"""Finds the files that a pull leaves: rebuildable ones, ignored ones, and the rest of the home.

The last two kinds may be the only copy of a result, so they are listed for the laptop to report.
"""

import contextlib
import functools
import itertools
import os
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from onggi_common.trees.git import Repository, records
from onggi_common.trees.state import parents

_REBUILDABLE = re.compile(
    r"""node_modules | bower_components | __pycache__ | __pypackages__ | .+\.egg-info
      | \.(eggs|tox|nox|hypothesis|direnv|gradle|terraform|next|nuxt|svelte-kit|turbo|parcel-cache)
      | \.(pnpm-store|dart_tool|stack-work|zig-cache)""",
    re.VERBOSE,
)
_MARKERS = ("CACHEDIR.TAG", "conda-meta", "CMakeCache.txt")
_VENV_FOLDERS = {"bin", "etc", "include", "lib", "lib64", "man", "share"}
# A path with one of these names counts as build output if git ignores it too.
_OUTPUT = re.compile(
    r"""_?build | dist | target | vendor | obj | htmlcov | \.?coverage | \.DS_Store | \..*cache
      | .+\.(py[co]|[oad]|so|class|tsbuildinfo|sw[op])""",
    re.VERBOSE,
)
_GO_MODULES = "go/pkg"
_MOST_ENTRIES = 200
_MOST_FILES = 100
_MOST_SEARCHED_FOLDERS = 1000

# For each ignored or stray file or folder, the size and time of every file in it.
Leftovers = dict[str, dict[str, str]]


def rebuildable(folder: Path) -> bool:
    """Whether a tool filled the folder, and can fill it again."""
    if _REBUILDABLE.fullmatch(folder.name):
        return True
    if folder.name in _VENV_FOLDERS and os.path.exists(folder.parent / "pyvenv.cfg"):
        return True
    if os.path.exists(folder / "pyvenv.cfg"):
        # After `python -m venv .`, the folder may hold work as well.
        shown = {name for name in os.listdir(folder) if not name.startswith(".")}
        return shown <= {*_VENV_FOLDERS, *_MARKERS, "pyvenv.cfg"}
    return any(os.path.exists(folder / marker) for marker in _MARKERS[:2]) or (
        os.path.exists(folder / _MARKERS[2]) and not os.path.exists(folder / "CMakeLists.txt")
    )


class Rebuildable:
    """Finds the rebuildable folders in a tree. A folder that holds a `wanted` path is not one."""

    def __init__(self, root: Path, wanted: Callable[[], Iterable[str]]) -> None:
        self._root, self._wanted = root, wanted
        self._verdicts = {"": False}
        self.found: list[str] = []

    def holds(self, path: str) -> bool:
        """Whether the path is in a rebuildable folder.

        A folder's own path must end with a slash.
        """
        folder = path.rpartition("/")[0]
        if folder not in self._verdicts:
            self._verdicts[folder] = self.holds(folder) or self._is_one(folder)
        return self._verdicts[folder]

    def _is_one(self, folder: str) -> bool:
        if found := rebuildable(self._root / folder) and folder not in self._in_use:
            self.found.append(f"{folder}/")
        return found

    @functools.cached_property
    def _in_use(self) -> set[str]:
        return {each for path in self._wanted() for each in (path, *parents(path))}


def ignored(repository: Repository) -> list[Path]:
    options = ("--others", "--ignored", "--exclude-standard", "--directory")
    names = set(records(repository.git("ls-files", "-z", *options), "\0"))
    tops = (name for name in names if not any(f"{up}/" in names for up in parents(name[:-1])))
    return [repository.directory / name for name in sorted(tops)]


def beside(trees: Collection[Path]) -> list[Path]:
    """Gives what the home holds besides the trees.

    Hidden names belong to tools, and are skipped.
    """
    home = Path.home()
    above = {home} | {up for tree in trees for up in tree.parents if up.is_relative_to(home)}
    inside = (each for folder in above - {*trees} if folder.is_dir() for each in folder.iterdir())
    return sorted(each for each in inside if each not in above and not each.name.startswith("."))


def listed(root: Path, tops: Iterable[Path], seen: Callable[[Path], bool]) -> Leftovers:
    """Lists the first files of each top. `seen` tells whether a path is reported in another way.

    `seen` is also called for the folders beyond those files, since it records the repositories.
    """
    modules = Path.home() / _GO_MODULES

    def is_passed_over(path: Path) -> bool:
        is_output = bool(_OUTPUT.fullmatch(path.name)) or path == modules
        return is_output or seen(path) or path.is_symlink()

    def files(path: Path) -> Iterator[tuple[str, str]]:
        try:
            if is_passed_over(path):
                return
            if path.is_file():
                found = path.stat()
                yield label(root, path), f"{found.st_size} {int(found.st_mtime)}"
            elif path.is_dir() and not rebuildable(path):
                for name in sorted(set(os.listdir(path)) - {".git"}):
                    yield from files(path / name)
        except OSError:  # It has just gone, or cannot be read.
            return

    found = ((top, dict(itertools.islice(files(top), _MOST_FILES))) for top in tops)
    filled = dict(itertools.islice((each for each in found if each[1]), _MOST_ENTRIES))
    _search([top for top, inside in filled.items() if len(inside) == _MOST_FILES], is_passed_over)
    return {label(root, top): inside for top, inside in filled.items()}


def _search(tops: list[Path], is_passed_over: Callable[[Path], bool]) -> None:
    """Calls `is_passed_over` for a limited number of folders, outermost first."""
    waiting = deque(tops)
    for _ in range(_MOST_SEARCHED_FOLDERS):
        if not waiting:
            return
        folder = waiting.popleft()
        with contextlib.suppress(OSError):  # It has just gone, or cannot be read.
            if not (is_passed_over(folder) or rebuildable(folder)):
                with os.scandir(folder) as entries:
                    names = (each.name for each in entries if each.is_dir(follow_symlinks=False))
                    waiting += (folder / name for name in sorted(names) if name != ".git")


def label(root: Path, path: Path) -> str:
    """Gives the path as the user would type it in the project."""
    if path.is_relative_to(root):
        return str(path.relative_to(root))
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)
