"""`onggi admin key`."""

import json
from typing import Annotated

import typer

from onggi_common.home.paths import CONTROLLER_KEY, state_directory
from onggi_controller.admin.common import (
    Json,
    Org,
    group,
    plain_name,
    report,
    say,
    timestamp,
    transaction,
)
from onggi_controller.services.local_key import renew_local_key
from onggi_controller.store import accounts, audit
from onggi_controller.store.organizations import DEFAULT_ORGANIZATION
from onggi_controller.store.tables import ApiKey

app = group("Create, list and revoke API keys.")


@app.command()
def create(
    user: Annotated[str, typer.Argument(callback=plain_name)],
    organization: Org = DEFAULT_ORGANIZATION,
    as_json: Json = False,
) -> None:
    """Make an API key, and the user and organization if they are new."""
    with transaction() as db:
        key, record = accounts.create_key(db, user, organization)
        audit.record(db, record.user.id, "key.create", None, {"id": record.id})
    print(json.dumps(_describe(record) | {"key": key}, indent=2) if as_json else key)
    if not as_json:
        say(f"Made key {record.id} for {user}. It cannot be shown again.")


@app.command("list")
def list_keys(as_json: Json = False) -> None:
    """List the keys, without their secret part."""
    with transaction() as db:
        rows = [_describe(each) for each in accounts.all_keys(db)]
    report(rows, as_json)


@app.command()
def revoke(key_id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Revoke a key, with its tokens, open connections and the Kimchi keys that it registered."""
    with transaction() as db:
        accounts.revoke_key(db, key_id)
        audit.record(db, db.get_one(ApiKey, key_id).user_id, "key.revoke", None, {"id": key_id})
        if (state_directory() / CONTROLLER_KEY).exists():
            renew_local_key(db, state_directory())
    say(f"Revoked key {key_id}.")


def _describe(key: ApiKey) -> dict[str, str | None]:
    return {
        "id": key.id,
        "user": key.user.name,
        "organization": key.user.organization.name,
        "kind": key.kind,
        "registeredBy": key.registered_by,
        "created": timestamp(key.created_at),
        "expires": timestamp(key.expires_at) if key.expires_at else None,
        "revoked": timestamp(key.revoked_at) if key.revoked_at else None,
    }
