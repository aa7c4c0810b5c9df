"""Backs up work that was made here and pulled, before a later teleport overwrites or deletes it.

The user may have discarded or stashed the laptop's copy, and either looks like a change to send.
"""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from onggi_common.home.flush import flush_folder
from onggi_common.trees import git
from onggi_common.trees.files import has_content, is_contained
from onggi_common.trees.git import Repository, records, terminated
from onggi_common.trees.repositories import GITLINK, tips
from onggi_common.trees.state import (
    FILES,
    Changes,
    DamageError,
    State,
    changed,
    load_record,
    parents,
    prefixes,
    save_record,
)
from onggi_worker.trees.comparison import Plan

KEPT = "refs/onggi/kept/teleport-"
_RECORD = "pulled.v1.json"
_FOLDER = "replaced.v1"
_DAYS, _MOST_FOLDERS, _MOST_BYTES = 30, 100, 2**30
_MOST_TIPS = 1000


class Backups:
    """`pulled` is what the laptop has taken from here since its last teleport."""

    def __init__(self, plan: Plan, store: Path, pulled: Changes) -> None:
        self._plan, self._store, self._folder = plan, store, store / _FOLDER
        self._earlier = {}
        with contextlib.suppress(DamageError):
            self._earlier = load_record(store / _RECORD, {"values": dict, "tips": dict})
        # These are the files and index entries that were pulled from here, and have not changed
        # since.
        values = {at: pulled[at] for at in pulled if at.startswith((FILES, "index:"))}
        self._values: State = {
            at: {name: value for name, value in each.items() if plan.base[at].get(name) == value}
            for at, each in changed(self._earlier.get("values", {}), values).items()
            if at in plan.base
        }
        self._tips: dict[str, list[str]] = dict(self._earlier.get("tips", {}))
        for prefix in prefixes(pulled):
            both = dict.fromkeys((*self._tips.get(prefix, ()), *sorted(tips(pulled, prefix))))
            self._tips[prefix] = list(both)[-_MOST_TIPS:]
        self._place: Path | None = None
        self._kept: list[str] = []

    def keep(self, arriving: Path) -> list[str]:
        """Makes the backups, and gives a line for each. `arriving` holds the files to be placed."""
        record = {"values": self._values, "tips": self._tips}
        if any(record[key] != self._earlier.get(key, {}) for key in record):
            save_record(self._store / _RECORD, **record)
        files = set(self._replaced(FILES))
        # Inner repositories come first, so that each file is judged by its own repository.
        for prefix in sorted(prefixes(self._plan.base), reverse=True):
            if repository := self._plan.present.repository(prefix):
                inside = {path for path in files if not prefix or prefix[:-1] in parents(path)}
                files -= inside
                self._keep_repository(repository, prefix, inside, arriving)
        for path in sorted(files):
            self._keep_file(path, arriving)
        if self._place:
            flush_folder(self._place)
        self._prune()
        return self._kept

    def _replaced(self, section: str) -> list[str]:
        return sorted(self._values.get(section, {}).keys() & self._plan.edits.get(section, {}))

    def _keep_repository(
        self, repository: Repository, prefix: str, files: set[str], arriving: Path
    ) -> None:
        staged = self._replaced(f"index:{prefix}")
        # A file that equals its version in HEAD needs no backup, since that commit holds it.
        status = repository.status("--ignored") if files or staged else {}
        for path in sorted(files):
            if path.removeprefix(prefix) in status:
                self._keep_file(path, arriving)
        for name in staged:
            _, mode, blob, _ = self._values[f"index:{prefix}"][name].split(" ", 3)
            if status.get(name, " ")[0] in "AMT" and mode != GITLINK:
                self._keep_staged(repository, prefix + name, blob, status[name], arriving)
        if not self._tips.get(prefix):
            return
        if prefix in self._plan.removed:
            target = self._new(f"repositories/{prefix}git", f"{prefix}.git")
            shutil.copytree(repository.git_directory, target, symlinks=True)
        elif f"refs:{prefix}" in self._plan.edits:
            self._keep_commits(repository, prefix)

    def _keep_file(self, path: str, arriving: Path) -> None:
        source = self._plan.root / path
        if has_content(self._values[FILES][path]) and not is_contained(source, arriving / path):
            shutil.copy2(source, self._new(f"files/{path}", path))

    def _keep_staged(
        self, repository: Repository, path: str, blob: str, codes: str, arriving: Path
    ) -> None:
        if codes[1] == " ":  # The file on disk has the staged content.
            if path not in self._values.get(FILES, {}) and path in self._plan.edits.get(FILES, {}):
                self._values.setdefault(FILES, {})[path] = self._plan.base[FILES][path]
                self._keep_file(path, arriving)
            return
        with self._new(f"staged/{path}", f"{path} (staged)").open("wb") as file:
            command = [*git.COMMAND, "-C", str(repository.directory), "cat-file", "blob", blob]
            done = subprocess.run(
                command, stdout=file, stderr=subprocess.PIPE, env=git.environment()
            )
        if done.returncode:
            raise git.failure(repository.directory, done.stderr)

    def _keep_commits(self, repository: Repository, prefix: str) -> None:
        section = f"refs:{prefix}"
        now, edits = self._plan.present.section(section), self._plan.edits[section]
        staying = [f"^{tip}" for tip in tips(changed({section: now}, {section: edits}), prefix)]

        def orphans(starts: set[str]) -> set[str]:
            options = ("--ignore-missing", "--stdin", "--not", f"--glob={KEPT}*")
            span = terminated([*starts, *staying])
            return set(records(repository.git("rev-list", *options, stdin=span)))

        leaving = {name: now[name] for name in edits.keys() & now.keys()}
        lost = orphans(tips({section: leaving}, prefix))
        if not lost or not (own := lost & orphans(set(self._tips[prefix]))):
            return
        for name, tip in sorted(leaving.items()):
            if tip in lost and own & orphans({tip}):
                kept = f"{KEPT}{self._made().name}/{name.removeprefix('refs/')}"
                repository.git("update-ref", kept, tip)
                inside = f" (in {prefix})" if prefix else ""
                self._kept.append(f"{name.removeprefix('refs/heads/')}{inside}: {kept}")

    def _made(self) -> Path:
        if not self._place:
            self._folder.mkdir(exist_ok=True)
            stamp = time.strftime("%Y-%m-%d-%H%M%S-", time.gmtime())
            self._place = Path(tempfile.mkdtemp(prefix=stamp, dir=self._folder))
        return self._place

    def _new(self, path: str, label: str) -> Path:
        (target := self._made() / path).parent.mkdir(parents=True, exist_ok=True)
        self._kept.append(f"{label}: {target}")
        return target

    def _prune(self) -> None:
        """Removes old backup folders, each with the refs that the same teleport kept."""
        for folder in self._surplus():
            for prefix in self._tips:
                if repository := self._plan.present.repository(prefix):
                    layout = "--format=delete %(refname)"
                    commands = repository.git("for-each-ref", layout, f"{KEPT}{folder.name}/")
                    repository.git("update-ref", "--stdin", stdin=commands)
            shutil.rmtree(folder)

    def _surplus(self) -> Iterator[Path]:
        size, oldest = 0, time.time() - _DAYS * 86400
        folders = sorted(self._folder.glob("*"), key=os.path.getmtime, reverse=True)
        for number, folder in enumerate(folders):
            # The backups can have outgrown their limit only if this teleport added one.
            if self._place:
                size += sum(each.lstat().st_size for each in folder.rglob("*"))
            crowded = number >= _MOST_FOLDERS or size > _MOST_BYTES
            if folder != self._place and (crowded or folder.stat().st_mtime < oldest):
                yield folder
