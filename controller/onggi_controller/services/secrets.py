"""Saves and deletes secrets. Each call returns once running workspaces have the change.

A secret with no hosts goes nowhere until a git identity of its workspace (`git_logins`) names it.
"""

import asyncio
import contextlib
import re
from collections.abc import Sequence

from onggi_controller.errors import NotFoundError, RefusedError, UnavailableError
from onggi_controller.services.context import Context
from onggi_controller.store import secrets
from onggi_controller.store.tables import Secret, Workspace
from onggi_schema.api.secrets import NewSecret
from onggi_schema.templates.fields import is_free_variable

_DELIVERY_SECONDS = 25.0
_OUR_KEY = re.compile(r"onggi_[0-9a-f]{12}_[0-9a-f]{64}")


def is_our_key(value: str) -> bool:
    """Matches the format, which also covers revoked keys and those of another Onggi server."""
    return bool(_OUR_KEY.search(value))


async def save_secret(
    context: Context, owner_id: str, workspace_id: str | None, name: str, wanted: NewSecret
) -> Secret:
    if wanted.in_environment and not is_free_variable(name):
        raise RefusedError(
            f"{name} cannot name a variable: use letters, digits and _, with no digit first, "
            "and none that the workspace sets itself, such as PATH"
        )
    if wanted.kind == "model" and is_our_key(wanted.value.get_secret_value()):
        raise RefusedError("that is an Onggi API key, which is never sent to a model's host")
    row, touched = await context.store.write(
        secrets.put, owner_id, workspace_id, name, wanted, context.vault.seal
    )
    await deliver(context, touched)
    return row


async def discard_secret(
    context: Context, owner_id: str, workspace_id: str | None, name: str
) -> None:
    touched = await context.store.write(secrets.delete, owner_id, workspace_id, name)
    await deliver(context, touched)


async def deliver(context: Context, touched: Sequence[Workspace]) -> None:
    """Waits until the ready workspaces have the change. A starting one runs no program yet."""

    async def is_late(workspace: Workspace) -> bool:
        context.reconciler.nudge(workspace.sandbox_id)
        if workspace.observed == "ready":
            with contextlib.suppress(NotFoundError):
                now = await context.reconciler.settled(workspace, _DELIVERY_SECONDS)
                return now.observed == "ready" and now.observed_generation < workspace.generation
        return False

    lateness = await asyncio.gather(*map(is_late, touched))
    if names := [each.name for each, late in zip(touched, lateness, strict=True) if late]:
        raise UnavailableError(
            f"the change is saved, but has not yet reached {', '.join(names)}; "
            "the server keeps trying"
        )
