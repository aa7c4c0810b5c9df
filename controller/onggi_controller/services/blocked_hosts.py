"""Lists the newest hosts that a workspace was refused, except those that are now allowed."""

import functools
import itertools

from onggi_common.channel.framing import Message
from onggi_controller.sandbox import fence
from onggi_controller.settings import Settings
from onggi_controller.store.blocked_hosts import GRANTABLE
from onggi_controller.store.tables import Workspace
from onggi_schema.api.native import BlockedHost
from onggi_schema.api.secrets import with_port
from onggi_schema.egress_rules import RuleError, parse_rule

MOST_LISTED = 5

# Rules are cached, because the picker lists the same workspaces every few seconds.
_rule = functools.lru_cache(2**14)(parse_rule)


def still_blocked(workspace: Workspace, settings: Settings) -> list[BlockedHost]:
    if not workspace.blocked:
        return []
    policy = fence.chosen_policy(workspace, settings)[1]
    grants = workspace.grants if settings.egress_grants else []
    admitting = [*policy["allowed"], *grants, *workspace.git_hosts]
    admitting += map(with_port, workspace.model_hosts + workspace.run_hosts)

    def is_open(refusal: Message) -> bool:
        return refusal["reason"] in GRANTABLE and (
            not policy["denyByDefault"] or _covered(admitting, refusal["host"], refusal["port"])
        )

    return [
        BlockedHost(**each, grantable=settings.egress_grants and each["reason"] in GRANTABLE)
        for each in itertools.islice(itertools.filterfalse(is_open, workspace.blocked), MOST_LISTED)
    ]


def _covered(entries: list[str], host: str, port: int) -> bool:
    try:
        wanted = _rule(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
        return any(_rule(each).includes(wanted) for each in entries)
    except RuleError:  # the sandbox chose the name, and no entry can match it
        return False
