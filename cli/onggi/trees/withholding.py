"""Decides which of the files that git does not track stay here, and which go although ignored."""

import os
from collections.abc import Sequence
from pathlib import Path

from onggi.trees.credentials import agent_credentials
from onggi.trees.unignored import Unignored
from onggi_common.home.paths import config_directory, state_directory
from onggi_common.sync.patterns import Patterns
from onggi_common.trees.state import parents

_AGENT_HOME_VARIABLES = ("PI_CODING_AGENT_DIR", "CLAUDE_CONFIG_DIR", "CODEX_HOME")


class Rules:
    """Paths are relative to the tree's root, and a directory's ends with a slash."""

    def __init__(self, root: Path, includes: Sequence[str]) -> None:
        # ONGGI_HOME may lie in the project, and holds the keys to every workspace.
        self._own = _inside(root, [state_directory(), config_directory()])
        homes = filter(None, map(os.environ.get, _AGENT_HOME_VARIABLES))
        self._agent_homes = _inside(root, [Path(home).expanduser() for home in homes])
        self._secrets = Patterns([".env*", *agent_credentials(root)])
        self._includes = {each: Patterns([each.removeprefix("./")]) for each in includes}
        self.unmatched = set(includes)
        self._root, self._unignored = str(root), Unignored()

    def is_secret(self, path: str) -> bool:
        return self._is_named_secret(path) or self._unignored.holds(self._root, path)

    def _is_named_secret(self, path: str) -> bool:
        return path.startswith(self._own + self._agent_homes) or any(
            _matches(self._secrets, each) for each in _lineage(path)
        )

    def includes(self, path: str) -> bool:
        """A directory brings what it holds, but a secret in it has to be asked for by itself."""
        if path.startswith(self._own):
            return False
        names = _lineage(path)
        if self._is_named_secret(path):
            names = list(filter(self._is_named_secret, names))
        matching = {
            glob
            for glob, patterns in self._includes.items()
            if any(_matches(patterns, name) for name in names)
        }
        self.unmatched -= matching
        return bool(matching)

    def may_send_from(self, directory: str) -> bool:
        """Whether a directory that is ignored or held back is worth looking into."""
        wanted = self._includes or directory.endswith(".kimchi/") or is_ferment(directory)
        return bool(wanted) and not directory.startswith(self._own)


def is_ferment(path: str) -> bool:
    """Kimchi resumes a Ferment from these, and projects often ignore them."""
    return "/.kimchi/ferments/" in f"/{path}"


def _inside(root: Path, directories: list[Path]) -> tuple[str, ...]:
    resolved = (directory.resolve() for directory in directories)
    return tuple(f"{path.relative_to(root)}/" for path in resolved if path.is_relative_to(root))


def _lineage(path: str) -> list[str]:
    return [path, *(f"{parent}/" for parent in parents(path.rstrip("/")))]


def _matches(patterns: Patterns, path: str) -> bool:
    return patterns.match(path.rstrip("/"), path.endswith("/"))
