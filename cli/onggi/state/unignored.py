"""The files that git ignored until a sandbox's `.gitignore` arrived. They are never uploaded.

One record serves every workspace. It holds real paths, and a folder covers everything inside it.
"""

from collections.abc import Iterable

from onggi.state.failures import reported
from onggi.state.json_file import IfDamaged, JsonFile
from onggi_common.home.files import holding
from onggi_common.home.paths import state_directory
from onggi_common.sync.names import fold, lineage


def recorded() -> set[str]:
    with reported():
        return set(_file().read().get("paths", ()))


def replace(old: Iterable[str], new: Iterable[str]) -> None:
    file = _file()
    file.path.parent.mkdir(parents=True, exist_ok=True)
    with holding(file.path.with_suffix(".lock")):
        file.write(paths=sorted(recorded().difference(old).union(new)))


def _file() -> JsonFile:
    advice = (
        "It named files to keep here after a pulled .gitignore stopped ignoring them. See that "
        "git ignores your private files, then remove it and try again."
    )
    return JsonFile(state_directory() / "unignored.json", advice, {"paths": list}, IfDamaged.STOP)


class Unignored:
    def __init__(self) -> None:
        # The paths are case-folded, so that on a Mac a sandbox cannot reach one by another
        # spelling.
        self._paths = set(map(fold, recorded()))

    def holds(self, root: str, path: str) -> bool:
        """Whether the path, or a folder between it and `root`, is recorded."""
        return bool(self._paths) and any(
            fold(f"{root}/{each}") in self._paths for each in lineage(path.rstrip("/")) if each
        )
