"""The one rule for which files are held back from a teleport or a sync, as possible credentials.

Only uncommitted content is judged: `secret_files` knows credentials by name, and `secret_values`
by form. The user's `--include` globs override that, and also send files that git ignores.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from onggi.credentials.scan_cache import ScanCache
from onggi.credentials.secret_files import SecretFiles
from onggi.git.uncommitted import Uncommitted
from onggi.options import Option, Part
from onggi.state.unignored import Unignored
from onggi.text import listing
from onggi.ui.reporter import warn
from onggi_common.home.paths import config_directory, state_directory
from onggi_common.sync.patterns import Patterns
from onggi_common.trees.state import parents

BY_NAME = "its name"
_MOST_NAMED = 100


class HoldBackRules:
    """Paths are relative to the tree's root, and a directory's ends with a slash."""

    def __init__(self, root: Path, includes: Sequence[str]) -> None:
        # ONGGI_HOME may lie in the project, and holds the keys to every workspace.
        self._own = _inside(root, [state_directory(), config_directory()])
        self.credentials, self.scan_cache = SecretFiles(root), ScanCache(root)
        self._includes = {each: Patterns([each.removeprefix("./")]) for each in includes}
        self._unmatched = set(includes)
        self._root, self._unignored = str(root), Unignored()
        self._moved: dict[Uncommitted, set[bytes]] = {}

    def is_secret(self, path: str) -> bool:
        """Tells whether an untracked file at this path is held back, whatever its content."""
        return self._is_named_secret(path) or self._unignored.holds(self._root, path)

    def _is_named_secret(self, path: str) -> bool:
        return path.startswith(self._own) or self.credentials.is_named(path)

    def reason(
        self,
        path: str,
        work: Uncommitted | None = None,
        name: str = "",
        staged: bytes | None = None,
    ) -> str | None:
        """Gives the reason to hold a file back, if any. `name` is its path in `work`'s repository.

        With `staged`, that version is judged, in place of the one on the disk.
        """
        if work and staged is None and name in work.index:
            if name not in work.changed:
                return None
            if name in work.hidden:
                return "an edit that git is told to overlook"
        if self._is_named_secret(path) and (not work or work.is_new(name)):
            return BY_NAME
        if staged is None:
            secrets = self.scan_cache.secrets(path, self.credentials.secrets)
        else:
            secrets = self.credentials.secrets(path, staged)
        if secrets and work:
            known = self._values(path, *work.committed(name))
            if work not in self._moved:
                self._moved[work] = self._values(".env", *work.removed())
            known |= self._moved[work]
            secrets = {each for each in secrets if each.value not in known}
        return min((each.kind for each in secrets), default=None)

    def _values(self, path: str, *contents: bytes) -> set[bytes]:
        return {each.value for one in contents for each in self.credentials.secrets(path, one)}

    def includes(self, path: str, *, held: bool = False) -> bool:
        """Tells whether `--include` names it. Naming a directory does not name a secret in it.

        `held` says that the file is held back for its content.
        """
        if not self._includes or path.startswith(self._own):
            return False
        names = _with_parents(path)
        if self._is_named_secret(path):
            names = list(filter(self._is_named_secret, names))
        elif held:
            names = [path]
        matching = {
            glob
            for glob, patterns in self._includes.items()
            if any(_matches(patterns, name) for name in names)
        }
        self._unmatched -= matching
        return bool(matching)

    def warn_of_unmatched(self) -> None:
        if globs := sorted(self._unmatched):
            warn(Option.INCLUDE, f" matches no ignored or held-back file:\n{listing(globs)}")

    def may_send_from(self, directory: str) -> bool:
        """Tells whether an ignored or held-back directory may hold a file that is to be sent."""
        wanted = self._includes or directory.endswith(".kimchi/") or is_ferment(directory)
        return bool(wanted) and not directory.startswith(self._own)


def notice(reasons: Mapping[str, str]) -> tuple[Part, ...]:
    """Names each held-back file. A folder of very many, such as a `.env` venv, gets one line."""
    named = Counter(path.partition("/")[0] for path, why in reasons.items() if why == BY_NAME)
    lines = [
        f"{folder}/… ({count} files)" for folder, count in named.items() if count > _MOST_NAMED
    ]
    for path, why in sorted(reasons.items()):
        if why != BY_NAME:
            lines.append(f"{path} ({why})")
        elif named[path.partition("/")[0]] <= _MOST_NAMED:
            lines.append(path)
    return (
        f"These may hold secrets, so they stayed here:\n{listing(lines, len(lines))}\n"
        "To send one, name it with `",
        Option.INCLUDE,
        "`.",
    )


def is_ferment(path: str) -> bool:
    """Kimchi needs these files to resume a task (a "Ferment"), and projects often ignore them."""
    return "/.kimchi/ferments/" in f"/{path}"


def _inside(root: Path, directories: list[Path]) -> tuple[str, ...]:
    resolved = (directory.resolve() for directory in directories)
    return tuple(f"{path.relative_to(root)}/" for path in resolved if path.is_relative_to(root))


def _with_parents(path: str) -> list[str]:
    return [path, *(f"{parent}/" for parent in parents(path.rstrip("/")))]


def _matches(patterns: Patterns, path: str) -> bool:
    return patterns.match(path.rstrip("/"), path.endswith("/"))
