"""Writes a plan's edits into one repository whose objects have arrived."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from onggi_common.trees import config, lfs
from onggi_common.trees.git import Repository, records, terminated
from onggi_common.trees.repositories import (
    GLOBAL_ATTRIBUTES,
    SYMBOLIC,
    read_shallow,
    tips,
)
from onggi_common.trees.state import Edits, Section
from onggi_worker.trees import index_editor
from onggi_worker.trees.comparison import Plan
from onggi_worker.trees.staging_area import Staging

_LFS_FILTER = {f"filter.lfs.{key}": f"{value}\0" for key, value in lfs.FILTER.items()}


def update(
    repository: Repository, plan: Plan, prefix: str, have: list[str], staging: Staging
) -> None:
    def edits(kind: str) -> Edits:
        return plan.edits.get(f"{kind}:{prefix}", {})

    settings = dict(edits("config"))
    if edits("control").get(GLOBAL_ATTRIBUTES):
        settings["core.attributesfile"] = f".git/{GLOBAL_ATTRIBUTES}\0"
    if edits("lfs") and index_editor.has_lfs():
        settings |= _LFS_FILTER
    _write_config(repository, settings)
    _write_shallow(repository, edits("shallow"))
    _write_control(repository, edits("control"))
    for name, new in edits("lfs").items():
        if new is not None:
            target = repository.common_directory / "lfs/objects" / name
            target.parent.mkdir(parents=True, exist_ok=True)
            (staging.lfs(prefix) / name).replace(target)
    if refs := edits("refs"):
        partial = config.is_partial(plan.wanted.get(f"config:{prefix}", {}))
        _check_history(repository, tips({"refs:": refs}, ""), have, partial)
        _write_refs(repository, refs, plan.base.get(f"refs:{prefix}", {}))
    if entry := edits("checkout").get("last"):
        _log_checkout(repository, entry)
    if edits("index"):
        base, made = plan.base.get(f"index:{prefix}", {}), {} if prefix else staging.made
        index_editor.update(repository, edits("index"), base, plan.root / prefix, made)


def written(plan: Plan, prefix: str) -> Iterator[str]:
    """Gives the paths under `.git` that `update` may have changed. Git flushes a pack by itself."""
    yield from ("config", "index", "logs/HEAD", "objects/pack", "packed-refs", "shallow")
    for kind, folder in (("refs", ""), ("control", ""), ("lfs", "lfs/objects/")):
        yield from (folder + name for name in plan.edits.get(f"{kind}:{prefix}", {}))


def _write_config(repository: Repository, edits: Edits) -> None:
    if not edits:
        return
    for key in edits.keys() & dict(config.read_entries(repository, "--local")).keys():
        repository.git("config", "--local", "--unset-all", key)
    # The keys are appended together, since a process for each takes seconds with hundreds of
    # branches.
    lines = [""]
    for key, values in edits.items():
        heading, _, name = key.rpartition(".")
        section, dot, subsection = heading.partition(".")
        lines.append(f"[{section} {_quoted(subsection)}]" if dot else f"[{section}]")
        lines += (f"\t{name} = {_quoted(value)}" for value in records(values or "", "\0"))
    with (repository.common_directory / "config").open("ab") as file:
        file.write(os.fsencode(terminated(lines)))


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", r"\n") + '"'


def _write_shallow(repository: Repository, edits: Edits) -> None:
    if edits:
        merged = {**read_shallow(repository), **edits}
        text = terminated(commit for commit, value in merged.items() if value is not None)
        _write_file(repository.common_directory / "shallow", text or None)


def _write_control(repository: Repository, edits: Edits) -> None:
    for name, text in edits.items():
        _write_file(repository.git_directory / name, text)
    # To git, even an empty rebase-merge/ means that a rebase is under way.
    for directory in {(repository.git_directory / name).parent for name in edits}:
        if not os.listdir(directory):
            directory.rmdir()


def _write_file(path: Path, text: str | None) -> None:
    if text is None:
        path.unlink()
        return
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f"{path.name}.new")
    draft.write_bytes(os.fsencode(text))
    draft.replace(path)


def _check_history(repository: Repository, new: set[str], have: list[str], partial: bool) -> None:
    missing = "--missing=allow-any" if partial else "--missing=error"
    options = ("--objects", "--quiet", missing, "--stdin")
    starts = terminated([*new, *(f"^{commit}" for commit in have)])
    repository.git("--no-replace-objects", "rev-list", *options, stdin=starts)


def _write_refs(repository: Repository, edits: Edits, base: Section) -> None:
    deletions, updates, symbolic = [], [], {}
    for name, new in edits.items():
        # Given the old value, git refuses if a commit was made here a moment ago.
        old = base.get(name, SYMBOLIC)
        expected = "" if old.startswith(SYMBOLIC) else f" {old}"
        if new is None:
            deletions.append(f"delete {name}{expected}")
        elif new.startswith(SYMBOLIC):
            symbolic[name] = new.removeprefix(SYMBOLIC)
        else:
            updates.append(f"update {name} {new}{expected}")
    # These need separate transactions: git cannot swap `fix` for `fix/typo` in one, nor move HEAD
    # together with its branch.
    detach = [command for command in updates if command.startswith("update HEAD ")]
    for commands in filter(None, (detach, deletions, sorted(set(updates) - set(detach)))):
        options = ("--no-deref", "-m", "teleport", "--stdin")
        repository.git("update-ref", *options, stdin=terminated(commands))
    for name, target in symbolic.items():
        repository.git("symbolic-ref", name, target)


def _log_checkout(repository: Repository, entry: str) -> None:
    commit, _, message = entry.partition(" ")
    (repository.git_directory / "logs").mkdir(exist_ok=True)
    with (repository.git_directory / "logs/HEAD").open("ab") as log:
        who = f"Onggi <onggi@localhost> {int(time.time())} +0000"
        log.write(os.fsencode(f"{commit} {commit} {who}\t{message}\n"))
