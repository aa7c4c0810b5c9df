"""Asks the user before using a template whose egress policy was widened by a sandbox's files.

Every pull and sync writes inside `watching`, which records the earlier policy as pending. The
record is kept outside the tree, so a commit does not clear it. It also holds the policy that
arrived, by which the template is recognised in a clone or a moved folder.
"""

import contextlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onggi.errors import UsageError
from onggi.git.queries import repository_root
from onggi.options import Option
from onggi.state import places
from onggi.state.failures import reported
from onggi.state.folders import all_trees
from onggi.state.json_file import JsonFile
from onggi.templates.policy import Policy, widenings
from onggi.text import listing
from onggi.ui.reporter import confirm, note
from onggi_common.home.files import holding
from onggi_common.sync.names import fold
from onggi_common.trees.git import git, records
from onggi_schema.templates.template_lookup import FILE_NAME, find_template


@contextlib.contextmanager
def watching(root: Path, paths: Iterable[str]) -> Iterator[None]:
    """Wrap this around code that writes or removes `paths`, below `root`, for a sandbox."""
    root = root.resolve()
    top = repository_root(next(each for each in (root, *root.parents) if each.is_dir()))
    folders = {root, *((root / each).parent for each in paths if _is_template(each))}
    if top:  # A template may be a link to any other file.
        tracked = records(git(top, "ls-files", "-z", f"*{FILE_NAME}"), "\0")
        folders |= {(top / each).parent for each in tracked}
    with _state() as state:
        folders |= {Path(each) for each in state["links"] if Path(each).is_relative_to(top or root)}
        # This is saved first, so that the folders stay pending if the transfer is killed halfway.
        for folder in folders:
            if str(folder) not in state["pending"]:
                state["pending"][str(folder)] = {"before": _policy_in(folder, top)[0]}
    try:
        yield
    finally:
        with _state() as state:
            for folder in folders:
                _settle(state, folder, top)


def reach_of(spec: dict[str, Any]) -> Policy | None:
    """Gives the template's policy, with its `image`, whose name is sent to a host that it names."""
    policy: Policy | None = spec.get("egressPolicy")
    return {**(policy or {}), "image": spec["image"]} if "image" in spec else policy


def _widenings(before: Policy | None, after: Policy | None) -> list[str]:
    old, new = dict(before or {}), dict(after or {})
    was, image = old.pop("image", None), new.pop("image", None)
    found = widenings(old or None, new or None)
    return found if image in (None, was) else [*found, f"uses the image {image}"]


@dataclass(frozen=True)
class Widening:
    subject: str
    changes: list[str]
    accept: Callable[[], None]


def confirm_widening(directory: Path, policy: Policy | None, *, yes: bool) -> None:
    """Call this or `find_widening` before creating a workspace from `directory`."""
    if not (widening := find_widening(directory, policy)):
        return
    note(f"Files from a sandbox widened the egress policy. {widening.subject} now:")
    note(listing(widening.changes, len(widening.changes)))
    if not confirm("Create a workspace with this policy?", yes=yes, option=Option.ACCEPT_POLICY):
        raise refusal()
    widening.accept()


def refusal() -> UsageError:
    return UsageError(f"No workspace was created. Take those changes out of {FILE_NAME}.")


def find_widening(directory: Path, policy: Policy | None) -> Widening | None:
    """Gives what needs a yes in `policy`, which is the `reach_of` the directory's template."""
    directory = directory.resolve()
    with _state() as state:
        pending, known = state["pending"], policy is None or policy in state["used"]
    if not pending and known:
        return None
    top = repository_root(directory)
    path = find_template(directory, top)
    highest = path.parent if path else top or directory
    here = [str(each) for each in (directory, *directory.parents) if each.is_relative_to(highest)]
    suspects = [
        record["before"]
        for folder, record in pending.items()
        if folder in here or (not known and record.get("arrived") == policy)
    ]
    changes = list(dict.fromkeys(e for before in suspects for e in _widenings(before, policy)))

    def accept() -> None:
        with _state() as state:
            if changes:
                for folder in here:
                    state["pending"].pop(folder, None)
            if not known:
                state["used"].append(policy)

    if changes:
        return Widening(str(path or f"The project, whose {FILE_NAME} is gone,"), changes, accept)
    accept()
    return None


def carry(moved: Callable[[str], str | None]) -> None:
    """Makes a moved folder's pending records apply at its new path as well as its old one."""
    with _state() as state:
        pending = state["pending"]
        pending |= {new: record for old, record in pending.items() if (new := moved(old))}
        state["links"] = sorted({*state["links"], *filter(None, map(moved, state["links"]))})


def _settle(state: dict[str, Any], folder: Path, top: Path | None) -> None:
    if (folder / FILE_NAME).is_symlink():
        state["links"] = sorted({*state["links"], str(folder)})
    if not (record := state["pending"].get(str(folder))):
        return
    policy, valid = _policy_in(folder, top)
    # An invalid file stays pending, since its policy is known only once the user has repaired it.
    if valid and not _widenings(record["before"], policy):
        del state["pending"][str(folder)]
    else:
        record["arrived"] = policy


def _is_template(path: str) -> bool:
    return fold(os.path.basename(path)) == FILE_NAME


def _policy_in(folder: Path, top: Path | None) -> tuple[Policy | None, bool]:
    """Gives the policy that a teleport from the folder would use, and whether its file is valid."""
    if not (path := find_template(folder, top)):
        return None, True
    from onggi_schema.templates.template_file import TemplateError, load_template

    try:
        return reach_of(load_template(path).template.to_spec()), True
    except TemplateError:
        return None, False


@contextlib.contextmanager
def _state() -> Iterator[dict[str, Any]]:
    path = all_trees() / "template-guard.json"
    advice = "A template that allows more than the default needs your yes once more."
    file = JsonFile(path, advice, {"pending": dict, "links": list, "used": list})
    path.parent.mkdir(exist_ok=True)
    with holding(path.with_suffix(".lock")):
        existed = path.exists()
        with reported():
            state = file.read()
        if not state:
            state = {"pending": {}, "links": [], "used": []}
            if existed:  # The record was damaged, so any project may have been pending.
                state["pending"] = {each: {"before": None} for each in places.paths()}
                file.write(**state)
        saved = json.dumps(state)
        yield state
        if json.dumps(state) != saved:
            file.write(**state)
