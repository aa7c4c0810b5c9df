"""Takes the credentials out of a sync's plan, by the rule that a teleport follows."""

import functools
from pathlib import Path

from onggi.sync.ignoring import Ignores
from onggi.sync.planning import Plan
from onggi.trees.describing import filtered_paths
from onggi.trees.uncommitted import Uncommitted
from onggi.trees.withholding import BY_NAME, Rules
from onggi_common.sync.listing import Kind, Listing
from onggi_common.trees import config
from onggi_common.trees.git import Repository
from onggi_common.trees.repositories import read_index


def hold_back(plan: Plan, target: Listing, rules: Rules, ignores: Ignores, *, up: bool) -> None:
    """Neither end's credentials are deleted, and this machine's are not overwritten."""

    def is_credential(path: str) -> bool:
        return rules.credentials.is_named(path) and not ignores.tracked(path)

    staying = [path for path in plan.removals if is_credential(path)]
    files = [path for path, entry in plan.writes.items() if entry.kind != Kind.FOLDER]
    if up:
        uncommitted = functools.cache(_uncommitted)
        for path in files:
            top, name = ignores.locate(path)
            reason = rules.reason(path, uncommitted(top) if top else None, name)
            if reason and not rules.includes(path, held=reason != BY_NAME):
                plan.held_back[path] = reason
    else:
        replaced = (path for path in files if path in target and is_credential(path))
        staying += (path for path in replaced if not rules.includes(path))
    plan.left_out += staying
    plan.withdraw([*staying, *plan.held_back])


def _uncommitted(top: str) -> Uncommitted:
    repository = Repository.at(Path(top))
    status = repository.status("--untracked-files=no")
    filtered = filtered_paths(repository, config.read_entries(repository), status)
    return Uncommitted(repository, status, read_index(repository), filtered)
