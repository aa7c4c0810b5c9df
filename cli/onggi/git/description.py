"""Reads one local repository into a state, with the global settings that affect its status."""

import os
import re
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from onggi_common.trees import config, lfs, repositories
from onggi_common.trees.git import Repository
from onggi_common.trees.state import Section, State

_SHORTEST_ID = 7


@dataclass(frozen=True)
class Description:
    repository: Repository
    prefix: str
    state: State
    status: dict[str, str]
    # By filter name, the paths that git finds unchanged only because that filter runs.
    filtered: dict[str, list[str]]
    lfs_directory: Path


def describe(directory: Path, prefix: str) -> Description:
    repository = Repository.at(directory)
    with ThreadPoolExecutor() as pool:
        return _describe(repository, prefix, pool.submit(repository.status, "--ignored=matching"))


def _describe(repository: Repository, prefix: str, asking: Future[dict[str, str]]) -> Description:
    entries = config.read_entries(repository)
    settings = config.safe_settings(entries)
    # Git chooses the length of a short id by its number of objects, and the sandbox may get fewer.
    digits = len(repository.git("rev-parse", "--short", repository.null_id)[:-1])
    if digits > _SHORTEST_ID:
        settings.setdefault("core.abbrev", f"{digits}\0")
    control = repositories.read_control(repository)
    if rules := _global_rules(repository, entries, "core.excludesfile", "ignore"):
        # Later lines win, so this keeps the precedence of info/exclude over the global file.
        own_rules = control.get("info/exclude", "").removeprefix("\ufeff")
        control["info/exclude"] = f"{rules}\n{own_rules}"
    if rules := _global_rules(repository, entries, "core.attributesfile", "attributes"):
        control[repositories.GLOBAL_ATTRIBUTES] = rules
    refs = repositories.read_refs(repository)
    index = repositories.read_index(repository)
    sections = {
        "repository": {"format": repository.object_format},
        "config": config.with_tracked_hooks(settings, repository, entries, index),
        "control": control,
        "refs": refs,
        "index": index,
        "shallow": repositories.read_shallow(repository),
        "checkout": _last_checkout(repository, refs),
    }
    state = {f"{kind}:{prefix}": values for kind, values in sections.items() if values}
    store = lfs.directory(repository, entries)
    state |= _lfs_section(repository, store, state, prefix)
    status = asking.result()
    filtered = filtered_paths(repository, entries, status)
    return Description(repository, prefix, state, status, filtered, store)


def with_index(described: Description, index: Section) -> Description:
    """Gives the description with another index, so that only that index's objects are sent."""
    prefix = described.prefix
    state = described.state | {f"index:{prefix}": index, f"lfs:{prefix}": {}}
    state |= _lfs_section(described.repository, described.lfs_directory, state, prefix)
    return replace(described, state={name: values for name, values in state.items() if values})


def staged_objects(index: Section) -> set[str]:
    entries = (line.split(" ") for lines in index.values() for line in lines.split("\n"))
    return {object_id for _, mode, object_id, _ in entries if mode != repositories.GITLINK}


def starting_points(state: State, prefix: str) -> set[str]:
    return repositories.tips(state, prefix) | staged_objects(state.get(f"index:{prefix}", {}))


def _global_rules(repository: Repository, entries: list[config.Entry], key: str, name: str) -> str:
    if key in dict(entries):
        path = repository.directory / repository.git("config", "--type=path", "--get", key)[:-1]
    else:
        path = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", name)
    return repositories.read_text(path)


def _last_checkout(repository: Repository, refs: Section) -> Section:
    if refs["HEAD"].startswith(repositories.SYMBOLIC):
        return {}
    options = ("-1", "--no-show-signature", "--grep-reflog=^checkout: moving ", "--format=%H %gs")
    entry = repository.git("log", "--walk-reflogs", *options, "HEAD", "--")[:-1]
    return {"last": entry} if entry else {}


def _lfs_section(repository: Repository, directory: Path, state: State, prefix: str) -> State:
    """Lists the LFS objects that are stored here and that the history to be sent refers to."""
    if not directory.is_dir():
        return {}
    paths = map(lfs.place, lfs.pointed_at(repository, starting_points(state, prefix)))
    objects = {path: "" for path in paths if (directory / path).is_file()}
    return {f"lfs:{prefix}": objects} if objects else {}


def filtered_paths(
    repository: Repository, entries: list[config.Entry], status: dict[str, str]
) -> dict[str, list[str]]:
    matches = (re.fullmatch(r"filter\.([\w-]+)\.(?:clean|process)", key) for key, _ in entries)
    filtered = {}
    for name in {match[1] for match in matches if match}:
        paths = repository.git("ls-files", "-z", f":(attr:filter={name})").split("\0")[:-1]
        if paths:
            filtered[name] = [path for path in paths if status.get(path, "  ")[1] == " "]
    return filtered
