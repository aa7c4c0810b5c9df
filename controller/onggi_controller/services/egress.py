"""Grants, revokes and declines egress. A grant is stored, so any replica can accept it."""

import contextlib

from onggi_controller.errors import ConflictError, ForbiddenError, UnavailableError
from onggi_controller.sandbox import fence
from onggi_controller.sandbox.calls import UnansweredError, call
from onggi_controller.services.context import Context
from onggi_controller.store import audit, grants
from onggi_controller.store.tables import Workspace
from onggi_schema.egress_rules import parse_rule

GRANTS_ARE_OFF = (
    "the operator has turned grants off; add it to egressPolicy.allowed and make a new workspace"
)
_IN_FORCE_SECONDS = 25
_OBSTACLES = {
    "denied-address": "its address is in egressPolicy.denied",
    "internal-address": "its address is not public, and not in the server's ONGGI_EGRESS_INTERNAL",
    "closed": "its address is one that never opens",
}


async def allow(context: Context, workspace: Workspace, user_id: str, entry: str) -> str:
    """Adds a grant. Returns a warning if the grant lets nothing through at present."""
    if not context.settings.egress_grants:
        raise ForbiddenError(GRANTS_ARE_OFF)
    source, policy = fence.chosen_policy(workspace, context.settings)
    wanted = parse_rule(entry)
    for denied in policy["denied"]:
        if parse_rule(denied).includes(wanted):
            raise ConflictError(
                f"{entry} is denied by {denied} in the {source}'s egressPolicy, which no grant "
                "overrides; change that policy and make a new workspace"
            )
    changed = await context.store.write(grants.add, workspace.id, user_id, entry)
    if (await _in_force(context, changed)).status == "ready":
        with contextlib.suppress(UnansweredError):
            found = await call(
                context.runtime, workspace.sandbox_id, "sidekick", "obstacle", {"entry": entry}
            )
            return _OBSTACLES.get(str(found.get("reason")), "")
    return ""


async def revoke(context: Context, workspace: Workspace, user_id: str, entry: str) -> None:
    changed = await context.store.write(grants.remove, workspace.id, user_id, entry)
    await _in_force(context, changed)


async def decline(context: Context, workspace: Workspace, user_id: str, entry: str) -> None:
    about = {"entry": entry}
    if workspace.status == "ready":
        await call(context.runtime, workspace.sandbox_id, "sidekick", "decline", about)
        await context.store.write(audit.record, user_id, "egress.refuse", workspace.id, about)


async def _in_force(context: Context, workspace: Workspace) -> Workspace:
    """Waits for the policy to apply. A workspace that is not ready gets it when it starts."""
    context.reconciler.nudge(workspace.sandbox_id)
    workspace = await context.reconciler.settled(workspace, _IN_FORCE_SECONDS)
    if workspace.status == "ready" and not workspace.settled:
        raise UnavailableError(
            "the change is saved, but the workspace does not answer; it applies once that does"
        )
    return workspace
