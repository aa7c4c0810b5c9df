"""Removes from a plan whatever a sandbox may not do to this machine, before anything is fetched."""

import contextlib
import functools
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from onggi.errors import UsageError
from onggi.git.ignored import Ignores
from onggi.transfer.guards.plan import Plan
from onggi_common.agents import registry
from onggi_common.sync.listing import Kind, Listing
from onggi_common.sync.names import fold, has_git, lineage, parent
from onggi_common.trees.git import git, records

COPY_SUFFIX = ".from-sandbox"
# These agents have no adapter, but they too run commands that their settings name.
_OTHER_SETTINGS = (".agents", ".cursor", ".gemini")


def guard(plan: Plan, target: Listing, root: str, project: str | None) -> None:
    """`root` is the target's real path, and `project` the top of its repository."""
    for above in lineage(root)[1:-1]:
        if os.access(above, os.R_OK) and _is_repository(os.listdir(above)):
            raise UsageError(f"{above} is a git repository's own folder. Choose another target.")
    # Names count from the project's top, since a whole project may lie under ~/.claude/worktrees.
    _set_aside_agent_settings(plan, root, project)
    for path in plan.beside.keys() & target.keys() & plan.writes.keys():
        if target[path].kind == Kind.FILE:  # The copy is as private as the original.
            entry = plan.writes[path]
            plan.writes[path] = entry._replace(mode=entry.mode & (target[path].mode | 0o700))
    leaving = [
        path
        for path, entry in plan.writes.items()
        if entry.kind == Kind.LINK and _leaves(path, entry.link)
    ]
    plan.skipped |= dict.fromkeys(leaving, "it is a link that leads out of the target or into .git")
    plan.withdraw(leaving)
    # Withdrawing a removal keeps a name, which may complete a repository or cause a clash of case.
    while refusals := _refusals(plan, target, root):
        plan.refused |= refusals
        plan.withdraw(refusals)


def folds_names(folder: str, first: str, second: str) -> bool:
    """Whether the disk that holds `folder` treats the two names as the same."""
    existing = next(each for each in lineage(folder) if os.path.isdir(each or "/"))
    with tempfile.TemporaryDirectory(dir=existing or "/", suffix=".tmp") as probe:
        os.mkdir(os.path.join(probe, first))
        return os.path.exists(os.path.join(probe, second))


def is_agent_setting(path: str) -> bool:
    """Whether an agent may run a hook, a server or an extension that the file names."""
    return (
        _agent_settings().search(fold(path).replace(".kimchi/ferments/", "ferments/")) is not None
    )


@functools.cache
def _agent_settings() -> re.Pattern[str]:
    names = [name for adapter in registry.adapters() for name in adapter.runnable_settings]
    return re.compile(
        rf"(?:^|/)(?:{'|'.join(map(re.escape, [*names, *_OTHER_SETTINGS]))})[. ]*(?:/|\Z)"
    )


def _obeyed_by_git(project: str) -> list[str]:
    """Gives the paths whose content git runs or obeys without asking.

    Those are the hooks folder, the targets of its links, and included config files.
    """
    keys = r"^(core\.hookspath|include(if\..*)?\.path)$"
    question = ("config", "-z", "--type=path", "--show-origin", "--get-regexp", keys)
    fields = records(git(Path(project), *question), "\0")
    hooks, paths = os.path.join(project, ".git/hooks"), []
    for origin, setting in zip(fields[::2], fields[1::2], strict=True):
        key, _, value = setting.partition("\n")
        if not origin.startswith("file:"):  # This is our own `-c` option, which turns hooks off.
            continue
        if key == "core.hookspath":
            hooks = os.path.join(project, value)
        else:
            paths.append(os.path.join(project, os.path.dirname(origin[len("file:") :]), value))
    with contextlib.suppress(OSError):
        paths += [each.path for each in os.scandir(hooks) if each.is_symlink()]
    top = Path(os.path.realpath(project))
    # A hooks folder above the project, such as `/`, is only a way to turn hooks off.
    real = (each for each in map(os.path.realpath, (hooks, *paths)) if not top.is_relative_to(each))
    # Husky's own folder is `_`, and its scripts run those of the folder above.
    return [fold(f"{each.removesuffix('/_')}/") for each in real]


def _nested_repositories(plan: Plan, root: str) -> list[str]:
    parents = set(map(parent, (*plan.writes, *plan.removals)))
    folders = {f"{root}/{above}" for each in parents for above in lineage(each)[:-1]}
    found = (each for each in folders if os.path.exists(f"{each}/.git"))
    return [each for each in found if Ignores(root).top(each) == each]


def _set_aside_agent_settings(plan: Plan, root: str, project: str | None) -> None:
    prefix, real = root.removeprefix(project or ""), os.path.realpath(root)
    tops = filter(None, (project, *_nested_repositories(plan, real)))
    hooks = tuple(path for top in tops for path in _obeyed_by_git(top))

    def is_setting(path: str) -> bool:
        is_hook = fold(f"{real}/{path}/").startswith(hooks)
        return is_hook or is_agent_setting(f"{prefix}/{path}")

    kept = list(filter(is_setting, plan.removals))
    plan.skipped |= dict.fromkeys(kept, "agent settings and hooks are never removed")
    plan.withdraw(kept)
    for path, entry in plan.writes.items():
        if entry.kind != Kind.FOLDER and is_setting(path):
            plan.beside[path] = path + COPY_SUFFIX


def _leaves(path: str, link: str) -> bool:
    steps = [step for step in link.split("/") if step not in ("", ".")]
    climbs = steps.count("..")
    # A `..` after a name could climb from wherever another link leads.
    return link[0] == "/" or climbs > path.count("/") or ".." in steps[climbs:] or has_git(link)


def _is_repository(names: Iterable[str]) -> bool:
    folded = {fold(name).rstrip(". ") for name in names}
    return "head" in folded and ("commondir" in folded or {"objects", "refs"} <= folded)


def _refusals(plan: Plan, target: Listing, root: str) -> dict[str, str]:
    touched: dict[str, set[str]] = defaultdict(set)
    for changed in (*plan.writes, *plan.removals):
        for path in lineage(changed)[:-1]:
            touched[parent(path)].add(path)
    gone = set(plan.removals) - plan.writes.keys()
    refusals: dict[str, str] = {}
    for folder, paths in touched.items():
        here = os.path.join(root, folder)
        exists = target[folder].kind == Kind.FOLDER if folder in target else not folder
        names = set(os.listdir(here) if exists and os.path.isdir(here) else ())
        names |= set(map(os.path.basename, paths))
        names -= set(map(os.path.basename, paths & gone))
        if _is_repository(names):
            # Git would obey the config in that folder as soon as a shell prompt ran git there.
            refusals |= dict.fromkeys(paths, "git would take its folder for a repository")
        else:
            refusals |= _clashes(folder, here, names, paths - gone)
    return refusals


def _clashes(folder: str, here: str, names: set[str], paths: set[str]) -> dict[str, str]:
    alike: dict[str, list[str]] = defaultdict(list)
    for name in sorted(names):
        alike[fold(name)].append(name)
    clashes = {}
    for path in sorted(paths):
        name = os.path.basename(path)
        other = next((each for each in alike[fold(name)] if each != name), None)
        if other and folds_names(here, name, other):
            clashes[path] = f"this disk cannot tell it from {os.path.join(folder, other)}"
    return clashes
