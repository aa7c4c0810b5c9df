"""Finds the local files that a pull must not overwrite: ignored, held-back and Onggi's own."""

from collections.abc import Iterable
from pathlib import Path

from onggi.credentials.held_back import HoldBackRules, is_ferment
from onggi.git.ignored import Ignores
from onggi_common.home.paths import config_directory, state_directory
from onggi_common.sync.listing import Entry, Kind
from onggi_common.sync.names import fold
from onggi_common.trees.files import Disk
from onggi_common.trees.state import parents


def unsent(root: Path, paths: Iterable[str]) -> set[str]:
    """Gives the paths that exist here, and that a teleport would not send without being asked."""
    disk, ignores = Disk(root), Ignores(str(root))
    here = [path for path in paths if disk.lstat(path) and not disk.is_directory(path)]
    here = [path for path in here if not is_ferment(path)]
    rules = HoldBackRules(root, ())
    secrets = (path for path in here if rules.is_secret(path) or rules.is_secret(fold(path)))
    held = {path for path in secrets if not ignores.tracked(path)}
    return held | ignores.ignored(dict.fromkeys(here, Entry(Kind.FILE)))


def containing_secrets(root: Path, paths: Iterable[str]) -> set[str]:
    """Gives the untracked files that are held back because of their content."""
    if not (paths := list(paths)):
        return set()
    ignores, rules = Ignores(str(root)), HoldBackRules(root, ())
    return {path for path in paths if not ignores.tracked(path) and rules.reason(path)}


def unsent_repositories(root: Path, paths: Iterable[str]) -> set[str]:
    """Gives the paths at or in a nested repository that is never sent.

    Staging one of them would make a teleport send that whole repository.
    """
    disk, ignores, rules = Disk(root), Ignores(str(root)), HoldBackRules(root, ())
    lineages = {path: (path, *parents(path)) for path in paths}
    folders = {each for lineage in lineages.values() for each in lineage}
    here = [path for path in folders if disk.is_directory(path) and disk.lstat(f"{path}/.git")]
    held = {path for path in here if rules.is_secret(f"{path}/") and not ignores.tracked(path)}
    held |= ignores.ignored(dict.fromkeys(here, Entry(Kind.FOLDER)))
    return {path for path, lineage in lineages.items() if not held.isdisjoint(lineage)}


def in_onggi_folders(root: Path, paths: Iterable[str]) -> set[str]:
    folders = (state_directory().resolve(), config_directory().resolve())
    own = {fold(str(each.relative_to(root))) for each in folders if each.is_relative_to(root)}
    return {path for path in paths if own and own & {fold(path), *parents(fold(path))}}
