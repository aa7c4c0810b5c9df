"""Keeps the user's version of each file that a check names, and swaps it in for the check.

This stops an agent from passing the check by rewriting it. During the check, the run's own version
waits in the run's folder. It is put back when the check ends, or when the runner is found dead. We
record what a run leaves changed, so that neither a resume nor a later run mistakes it for the
user's version. Any other change between runs counts as the user's.
"""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from onggi_common.home.files import replace_privately
from onggi_common.trees.files import Disk
from onggi_common.trees.git import TreeError
from onggi_common.trees.state import FILES, load_record
from onggi_common.trees.wire import sandbox_store
from onggi_worker.runs.check_files import named_files

_ABSENT = ".absent"


class Originals:
    def __init__(self, folder: Path) -> None:
        self._folder, self._record = folder, folder / "originals.v1.json"
        self._aside = folder / "aside"
        # For each path, `copy` names our copy of it, and `left` is the value that the run left
        # there.
        self._files: dict[str, dict[str, str]] = {}
        with contextlib.suppress(FileNotFoundError, ValueError):
            self._files = json.loads(self._record.read_bytes())

    def take(self, check: str, cwd: Path) -> None:
        """Copies the user's versions at each start or resume. It skips files that a run made."""
        self._put_back()
        if not self._record.exists():
            named = enumerate(named_files(check, cwd))
            self._files = {str(path): {"copy": f"original-{number}"} for number, path in named}
        for name, file in self._files.items():
            path, copy = Path(name), self._folder / file["copy"]
            if (source := self._users_version(path)) != copy and _is_file(source):
                _copy(source, draft := copy.with_suffix(".new"))
                draft.replace(copy)
            file.pop("left", None)
        replace_privately(self._record, json.dumps(self._files))

    @contextlib.contextmanager
    def in_place(self) -> Iterator[list[Path]]:
        """Swaps the originals in for the block. Yields the files that the run had changed."""
        changed = [Path(name) for name in self._files if self._is_changed(name)]
        try:
            for path in changed:
                name = self._files[str(path)]["copy"]
                self._aside.mkdir(exist_ok=True)
                if os.path.lexists(path):
                    path.rename(self._aside / name)
                else:
                    (self._aside / f"{name}{_ABSENT}").touch()
                    path.parent.mkdir(parents=True, exist_ok=True)
                _copy(self._folder / name, path)
            yield changed
        finally:
            self._put_back()

    def leave(self) -> None:
        """Records what the run left changed. Call this once the run's programs have ended."""
        self._put_back()
        if self._files:
            for name in filter(self._is_changed, self._files):
                self._files[name]["left"] = _value(Path(name))
            replace_privately(self._record, json.dumps(self._files))

    def _is_changed(self, name: str) -> bool:
        return _value(Path(name)) != _value(self._folder / self._files[name]["copy"])

    def _put_back(self) -> None:
        for name, file in self._files.items():
            path, own = Path(name), self._aside / file["copy"]
            if os.path.lexists(own):
                path.parent.mkdir(parents=True, exist_ok=True)
                if own.is_dir():
                    path.unlink(missing_ok=True)
                own.replace(path)
                # Otherwise a build would keep its output for the other version.
                os.utime(path, follow_symlinks=False)
            elif (mark := own.with_suffix(_ABSENT)).exists():
                path.unlink(missing_ok=True)
                mark.unlink()

    def _users_version(self, path: Path) -> Path:
        value = _value(path)
        records = sorted(self._folder.parent.glob(f"*/{self._record.name}"), key=os.path.getmtime)
        for run in (Originals(each.parent) for each in reversed(records)):
            file = run._files.get(str(path), {})
            if file.get("left") == value and not _was_sent(path, value):
                return run._folder / file["copy"]
        return path


def _was_sent(path: Path, value: str) -> bool:
    """Whether the user sent this version, as by pulling it from a run and teleporting it back."""
    for root in path.parents:
        with contextlib.suppress(TreeError):
            if record := load_record(Path.home() / sandbox_store(str(root)) / "record.json"):
                sent = record.get("state", {}).get(FILES, {})
                return bool(sent.get(str(path.relative_to(root))) == value)
    return False


def _value(path: Path) -> str:
    try:
        return Disk(path.parent).value(path.name) or "absent"
    except OSError:
        return "unreadable"


def _is_file(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def _copy(source: Path, target: Path) -> None:
    target.unlink(missing_ok=True)
    shutil.copy(source, target, follow_symlinks=False)
