"""Reads a repository into sections of state, with git commands that work in every kind of clone."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

from onggi_common.trees.git import Repository, records
from onggi_common.trees.state import Section

SYMBOLIC = "ref: "
SKIP_WORKTREE, ASSUME_UNCHANGED, INTENT_TO_ADD = "s", "a", "i"
GITLINK = "160000"
GLOBAL_ATTRIBUTES = "info/laptop-attributes"

_REFS = ("heads", "tags", "remotes", "notes", "replace", "bisect", "rewritten")
_SHARED_FILES = ("info/exclude", "info/attributes", "info/grafts", GLOBAL_ATTRIBUTES)
# In these files git records a merge, cherry-pick, revert, rebase or bisection that is under way.
_OPERATION_FILES = (
    *("MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "MERGE_AUTOSTASH", "SQUASH_MSG"),
    *("CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD"),
    *("BISECT_START", "BISECT_LOG", "BISECT_TERMS", "BISECT_NAMES", "BISECT_EXPECTED_REV"),
)
_OPERATION_DIRECTORIES = ("rebase-merge", "rebase-apply", "sequencer")
_INDEX_FLAGS = {"S": SKIP_WORKTREE, "s": SKIP_WORKTREE + ASSUME_UNCHANGED, "h": ASSUME_UNCHANGED}


def read_text(path: Path) -> str:
    """Gives the file's exact content, or "" if there is no such file."""
    return os.fsdecode(path.read_bytes()) if path.is_file() else ""


def read_refs(repository: Repository) -> Section:
    layout = "--format=%(refname) %(objectname) %(symref)"
    refs = {}
    for line in records(repository.git("for-each-ref", layout, *(f"refs/{n}" for n in _REFS))):
        name, object_id, target = line.split(" ")
        refs[name] = SYMBOLIC + target if target else object_id
    branch = repository.git("symbolic-ref", "--quiet", "HEAD", absent_ok=True)[:-1]
    refs["HEAD"] = SYMBOLIC + branch if branch else repository.git("rev-parse", "HEAD")[:-1]
    return refs


def read_index(repository: Repository) -> Section:
    def empty(kind: bytes) -> str:
        return hashlib.new(repository.object_format, kind + b" 0\0").hexdigest()

    index: Section = {}
    empty_blob, empty_paths = empty(b"blob"), set()
    for record in records(repository.git("ls-files", "--stage", "-v", "-z"), "\0"):
        fields, _, path = record.partition("\t")
        entry = _INDEX_FLAGS.get(fields[0], "") + fields[1:]
        index[path] = f"{index[path]}\n{entry}" if path in index else entry
        if fields.endswith(f"{empty_blob} 0"):
            empty_paths.add(path)
    if empty_paths:
        # ls-files shows `git add -N` as an empty file. Only a diff tells the two apart.
        options = ("--cached", "--ita-invisible-in-index", "--name-only", "-z")
        staged = records(repository.git("diff-index", *options, empty(b"tree"), "--"), "\0")
        for path in empty_paths.difference(staged):
            index[path] = INTENT_TO_ADD + index[path]
    return index


def read_control(repository: Repository) -> Section:
    own = repository.git_directory
    paths = {name: repository.common_directory / name for name in _SHARED_FILES}
    paths |= {name: own / name for name in ("info/sparse-checkout", *_OPERATION_FILES)}
    for directory in _OPERATION_DIRECTORIES:
        paths |= {str(path.relative_to(own)): path for path in (own / directory).glob("*")}
    return {name: read_text(path) for name, path in paths.items() if path.is_file()}


def autostashes(control: Section) -> list[str]:
    """Gives the stashes that an unfinished rebase or merge will apply when it ends."""
    return [text.strip() for name, text in control.items() if name.lower().endswith("autostash")]


def read_shallow(repository: Repository) -> Section:
    return dict.fromkeys(read_text(repository.common_directory / "shallow").split(), "")


def tips(state: Mapping[str, Mapping[str, str | None]], prefix: str) -> set[str]:
    """Gives the objects from which all the history that these sections need can be reached."""
    found = {
        value
        for value in state.get(f"refs:{prefix}", {}).values()
        if value and not value.startswith(SYMBOLIC)
    }
    for kind in ("control", "checkout"):
        for name, text in state.get(f"{kind}:{prefix}", {}).items():
            if text and not name.startswith("info/"):
                # An id stands alone on a line, or after a verb as in a rebase's to-do list.
                found.update(re.findall(r"(?m)^(?:[a-z]+ )?([0-9a-f]{40}|[0-9a-f]{64})\b", text))
    return found
