"""Carries out a plan. Each file and each new `.git` appears by one rename, never half-written.

Afterwards everything is flushed, except the seed's files, which `unflushed.py` flushes later.
"""

import contextlib
import os
from pathlib import Path

from onggi_common.home.flush import flush_folder, flush_paths
from onggi_common.trees.files import DIRECTORY, LINK, has_content
from onggi_common.trees.git import TreeError
from onggi_common.trees.state import FILES, Edits, Section, parents, prefixes
from onggi_worker.trees import comparison, index_editor, repositories
from onggi_worker.trees.staging_area import Staging


def place(
    plan: comparison.Plan,
    staging: Staging,
    have: dict[str, list[str]],
    filtered: dict[str, dict[str, list[str]]],
) -> None:
    plan.root.mkdir(parents=True, exist_ok=True)
    for prefix in plan.removed:
        if plan.present.repository(prefix):
            staging.lfs(prefix).parent.mkdir(parents=True, exist_ok=True)
            # It is discarded later with the rest of the staging area.
            (plan.root / prefix / ".git").rename(staging.lfs(prefix))
    edits = plan.edits.get(FILES, {})
    if plan.vacant:
        # Moving whole folders leaves the files' change times as they are, and the index records
        # those.
        for each in list(staging.files.iterdir()):
            each.rename(plan.root / each.name)
        edits = {path: new for path, new in edits.items() if not has_content(new)}
    _remove_files(plan.root, edits, plan.base.get(FILES, {}), plan.wanted.get(FILES, {}))
    _add_files(plan, edits, staging.files)

    written = ["", *(plan.edits.get(FILES, {}).keys() - staging.made.keys())]
    # Inner repositories come first, since an outer index refers to them.
    for prefix in sorted(prefixes(plan.edits) - plan.removed, reverse=True):
        staged = staging.new_repositories.get(prefix)
        repository = staged or plan.present.repository(prefix)
        if repository is None:
            raise TreeError(f"{plan.root / prefix}/.git has just gone. Run the teleport again.")
        repositories.update(repository, plan, prefix, have[prefix], staging)
        if staged:
            (plan.root / prefix).mkdir(parents=True, exist_ok=True)
            flush_folder(staged.git_directory)
            staged.git_directory.rename(plan.root / prefix / ".git")
            written.append(f"{prefix}.git/index")
        else:
            own = os.path.relpath(repository.common_directory, plan.root)
            written += (f"{own}/{name}" for name in repositories.written(plan, prefix))
        if f"index:{prefix}" in plan.edits:
            index_editor.refresh(plan.root / prefix, filtered.get(prefix, {}), plan.edits, prefix)
    flush_paths(plan.root, written)


def _remove_files(root: Path, edits: Edits, base: Section, wanted: Section) -> None:
    emptied: set[str] = set()
    for path, new in edits.items():
        old = base.get(path)
        if old not in (None, DIRECTORY) and new in (None, DIRECTORY):
            (root / path).unlink()
        if new is None:
            emptied.update([path], parents(path))
    for path in sorted(emptied, reverse=True):
        if wanted.get(path) != DIRECTORY:
            with contextlib.suppress(OSError):  # It is not empty.
                (root / path).rmdir()


def _add_files(plan: comparison.Plan, edits: Edits, staged: Path) -> None:
    additions = {path: new for path, new in edits.items() if new is not None}
    for directory in {
        path if new == DIRECTORY else path.rpartition("/")[0] for path, new in additions.items()
    }:
        (plan.root / directory).mkdir(parents=True, exist_ok=True)
    for path, new in additions.items():
        source, target = f"{staged}/{path}", f"{plan.root}/{path}"
        if new == DIRECTORY:
            continue
        if new.startswith(LINK):
            source = f"{staged.parent}/link"
            os.symlink(new.removeprefix(LINK), source)
        try:
            os.replace(source, target)
        except IsADirectoryError:
            _remove_empty_directories(target)
            os.replace(source, target)


def _remove_empty_directories(top: str) -> None:
    for directory, _, _ in os.walk(top, topdown=False):
        os.rmdir(directory)


def verify(plan: comparison.Plan) -> None:
    """Reads the repositories back. The files were checked before they were moved."""
    present = comparison.CurrentTree(plan.root)
    for section, edits in plan.edits.items():
        if section.startswith((FILES, *comparison.ADDITIVE)):
            continue
        for name, new in edits.items():
            if present.value(section, name) != new:
                raise TreeError(
                    f"{comparison.label(section, name)} is not as it was sent. "
                    "Run the teleport again."
                )
