"""The files that a pull leaves: what a tool can make again, ignored ones, and the rest of the home.

The last two kinds may be the only copy of a result, so they are listed for the laptop to name.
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
# Where git ignores these as well, they are taken for the output of a build.
_OUTPUT = re.compile(
    r"""_?build | dist | target | vendor | obj | htmlcov | \.?coverage | \.DS_Store | \..*cache
      | .+\.(py[co]|[oad]|so|class|tsbuildinfo|sw[op])""",
    re.VERBOSE,
)
_GO_MODULES = "go/pkg"
_MOST_ENTRIES = 200
_MOST_FILES = 100
_MOST_SEARCHED_FOLDERS = 1000

# By the ignored or stray file or folder: the size and time of each file in it.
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
    """Finds such folders in one tree. One that holds a path of `wanted` is the project's own."""

    def __init__(self, root: Path, wanted: Callable[[], Iterable[str]]) -> None:
        self._root, self._wanted = root, wanted
        self._verdicts = {"": False}
        self.found: list[str] = []

    def holds(self, path: str) -> bool:
        """A folder's own path ends with a slash."""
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
    """What the home holds besides the trees. A name with a leading dot is some tool's own."""
    home = Path.home()
    above = {home} | {up for tree in trees for up in tree.parents if up.is_relative_to(home)}
    inside = (each for folder in above - {*trees} if folder.is_dir() for each in folder.iterdir())
    return sorted(each for each in inside if each not in above and not each.name.startswith("."))


def listed(root: Path, tops: Iterable[Path], seen: Callable[[Path], bool]) -> Leftovers:
    """Only the first few of each. `seen` tells what is accounted for in another way.

    It is also shown the folders beyond those first files, since it takes note of repositories.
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
        except OSError:  # it has just gone, or cannot be read
            return

    found = ((top, dict(itertools.islice(files(top), _MOST_FILES))) for top in tops)
    filled = dict(itertools.islice((each for each in found if each[1]), _MOST_ENTRIES))
    _search([top for top, inside in filled.items() if len(inside) == _MOST_FILES], is_passed_over)
    return {label(root, top): inside for top, inside in filled.items()}


def _search(tops: list[Path], is_passed_over: Callable[[Path], bool]) -> None:
    """Puts each folder to `is_passed_over`, outermost first, as far as a pull can wait for it."""
    waiting = deque(tops)
    for _ in range(_MOST_SEARCHED_FOLDERS):
        if not waiting:
            return
        folder = waiting.popleft()
        with contextlib.suppress(OSError):  # it has just gone, or cannot be read
            if not (is_passed_over(folder) or rebuildable(folder)):
                with os.scandir(folder) as entries:
                    names = (each.name for each in entries if each.is_dir(follow_symlinks=False))
                    waiting += (folder / name for name in sorted(names) if name != ".git")


def label(root: Path, path: Path) -> str:
    """The path as the user would type it in the project."""
    if path.is_relative_to(root):
        return str(path.relative_to(root))
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)
