"""Removes the files that hold secrets from a sync's plan, by the same rule as a teleport."""

import functools
from collections.abc import Iterable
from pathlib import Path

from onggi.credentials.held_back import BY_NAME, HoldBackRules
from onggi.credentials.secret_files import READ_BYTES
from onggi.git.description import filtered_paths
from onggi.git.ignored import Ignores
from onggi.git.uncommitted import Uncommitted
from onggi.transfer.guards.plan import Plan
from onggi.transfer.guards.writes import is_agent_setting
from onggi_common.sync.listing import Kind, Listing
from onggi_common.trees import config
from onggi_common.trees.git import Repository
from onggi_common.trees.repositories import read_index


def hold_back(
    plan: Plan, target: Listing, rules: HoldBackRules, ignores: Ignores, *, up: bool
) -> None:
    """A file that may not leave this machine is not replaced or deleted here either."""
    uncommitted = functools.cache(_uncommitted)

    def reason_for(path: str) -> str | None:
        top, name = ignores.locate(path)
        return rules.reason(path, uncommitted(top) if top else None, name)

    def unless_included(paths: Iterable[str]) -> dict[str, str]:
        held = ((path, why) for path in paths if (why := reason_for(path)))
        return {path: why for path, why in held if not rules.includes(path, held=why != BY_NAME)}

    files = [path for path, entry in plan.writes.items() if entry.kind != Kind.FOLDER]
    if up:
        # The workspace's files can be judged only by their names.
        named = (path for path in plan.removals if rules.credentials.is_named(path))
        staying = [path for path in named if not ignores.tracked(path)]
        plan.left_out += staying
        plan.held_back = unless_included(files)
        plan.withdraw([*staying, *plan.held_back])
    else:
        held = unless_included(path for path in files if path in target)
        # Agent settings need no protection here, since the workspace's version is only saved beside
        # them.
        held = {p: why for p, why in held.items() if why == BY_NAME or not is_agent_setting(p)}
        removed = (path for path in plan.removals if target[path].kind != Kind.FOLDER)
        held |= {path: why for path in removed if (why := reason_for(path))}
        plan.skipped |= {path: f"yours is held back ({why})" for path, why in held.items()}
        plan.withdraw(held)


def _uncommitted(top: str) -> Uncommitted:
    repository = Repository.at(Path(top))
    status = repository.status("--untracked-files=no")
    filtered = filtered_paths(repository, config.read_entries(repository), status)
    return Uncommitted(repository, status, read_index(repository), filtered, READ_BYTES)
