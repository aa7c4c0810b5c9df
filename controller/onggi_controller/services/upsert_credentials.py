"""The credentials in an upsert's `options`, which become secrets of the workspace.

The stock client repeats them for every workspace that it lists, so unchanged ones cost one read.
"""

import contextlib

from onggi_controller.crypto.vault import UnreadableError, Vault
from onggi_controller.services.context import Context
from onggi_controller.services.secrets import is_our_key
from onggi_controller.store import secrets
from onggi_controller.store.git_logins import HOSTLESS_TOKEN
from onggi_controller.store.tables import Secret, Workspace
from onggi_schema.api.control import UpsertOptions
from onggi_schema.api.secrets import NewSecret

MODEL_KEY = "KIMCHI_API_KEY"


async def take(context: Context, workspace: Workspace, options: UpsertOptions) -> None:
    wanted = {}
    # The stock client sends the key that it called us with, unless it has another.
    if (key := options.agent_api_key) and not is_our_key(key.get_secret_value()):
        wanted[MODEL_KEY] = NewSecret(value=key, hosts=[context.settings.model_host], kind="model")
    if token := options.git_token:
        wanted[HOSTLESS_TOKEN] = NewSecret(value=token, hosts=[], in_environment=False)
    # A transferred workspace takes no credentials until its new owner has opened it. Otherwise
    # anyone could get the use of a teammate's key by transferring a workspace to them.
    if not wanted or workspace.unopened:
        return
    assert workspace.owner_id
    store, vault = context.store, context.vault
    held = {row.name: row for row in await store.read(secrets.in_workspace, workspace)}
    for name, secret in wanted.items():
        if name not in held or _is_outdated(held[name], secret, vault):
            await store.write(
                secrets.put, workspace.owner_id, workspace.id, name, secret, vault.seal
            )
            context.reconciler.nudge(workspace.sandbox_id)


def _is_outdated(row: Secret, wanted: NewSecret, vault: Vault) -> bool:
    if row.kind != wanted.kind:
        return False  # the user set it with `onggi secret`, which a listing must not undo
    with contextlib.suppress(UnreadableError):
        return (row.hosts, vault.open(row)) != (wanted.hosts, wanted.value.get_secret_value())
    return True
