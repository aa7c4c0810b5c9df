"""`onggi admin unknown`: the volumes and snapshots that a lost or older store has no record of.

The server never deletes these. Once one is adopted, its owner can use or delete it like any other.
"""

import asyncio
import uuid
from dataclasses import asdict, dataclass
from typing import Annotated

import typer
from sqlalchemy import select
from sqlalchemy.orm import Session as Transaction

from onggi_common.home.paths import state_directory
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
from onggi_controller.errors import ConflictError, NotFoundError, RefusedError
from onggi_controller.runtimes.interface import Volume
from onggi_controller.runtimes.registry import runtime_kind
from onggi_controller.runtimes.sizes import shape_of
from onggi_controller.sandbox import snapshot_streams
from onggi_controller.settings import read_settings
from onggi_controller.storage.snapshots import Storage, open_storage
from onggi_controller.store import audit, organizations, sandboxes, snapshots, workspaces
from onggi_controller.store.organizations import DEFAULT_ORGANIZATION
from onggi_controller.store.snapshot_contents import imported
from onggi_controller.store.tables import Garbage, Snapshot, User, Workspace

app = group("List and adopt volumes and snapshots that the store has no record of.")


@dataclass
class _Row:
    kind: str
    id: str
    workspace: str = ""
    name: str = ""
    owner_when_packed: str = ""  # an archive's workspace may have been handed over since
    organization: str = ""
    written: str = ""


@app.command("list")
def list_unknown(as_json: Json = False) -> None:
    """List the volumes and snapshots that the store has no record of."""
    # The store is read last. It records each volume and snapshot before that is made, so one that
    # is created meanwhile is not listed as unknown.
    storage = _storage()
    volumes, written = asyncio.run(_volumes()), asyncio.run(storage.written())
    with transaction() as db:
        known = _known(db)
    rows = [
        _Row("volume", each.sandbox_id, each.workspace_id)
        for each in volumes
        if each.sandbox_id not in known
    ]
    for key in sorted(written.keys() - known, key=written.__getitem__):
        rows.append(row := _Row("snapshot", key))
        row.written = timestamp(written[key])
        try:
            metadata = asyncio.run(snapshot_streams.peek(storage, key))
        except RefusedError as error:
            say(f"Snapshot {key} cannot be read: {error}")
            continue
        # The metadata of an imported snapshot is untrusted.
        row.workspace, row.name, row.owner_when_packed, row.organization = (
            "".join(filter(str.isprintable, str(metadata.get(field, ""))[:128]))
            for field in ("workspace_id", "name", "owner", "organization")
        )
    report([asdict(each) for each in rows], as_json)


@app.command()
def adopt(
    unknown: Annotated[str, typer.Argument(metavar="ID")],
    user: Annotated[str, typer.Option(help="Who gets it, and can read all of it.")],
    organization: Org = DEFAULT_ORGANIZATION,
    name: Annotated[str, typer.Option(callback=plain_name)] = "adopted",
) -> None:
    """Give a user a volume, as a hibernated workspace, or a snapshot."""
    volume = next((each for each in asyncio.run(_volumes()) if each.sandbox_id == unknown), None)
    if not (volume or unknown in asyncio.run(_storage().written())):
        raise NotFoundError("no volume or snapshot has that id; see `onggi admin unknown list`")
    manifest = None if volume else asyncio.run(snapshot_streams.verify(_storage(), unknown))
    with transaction() as db:
        if unknown in _known(db):
            raise ConflictError("the store already has a record of that")
        owner = organizations.user_named(db, organizations.named(db, organization), user)
        made: Workspace | Snapshot
        if manifest:
            made = Snapshot(
                id=str(uuid.uuid4()),
                owner_id=owner.id,
                name=snapshots.free_name(db, owner.id, name),
                status="ready",
                key=unknown,
                size_bytes=manifest.size,
                sha256=manifest.sha256,
                contents=imported(manifest.metadata).model_dump(mode="json"),
            )
        else:
            assert volume
            made = _workspace_on(db, volume, owner, name)
        db.add(made)
        kind = "snapshot" if manifest else "workspace"
        audit.record(db, owner.id, f"{kind}.adopt", None if manifest else made.id, {"id": unknown})
    print(made.id)
    say(f"{user} now has the {kind} {made.name}.")


def _workspace_on(db: Transaction, volume: Volume, owner: User, name: str) -> Workspace:
    # The old id is reused if it is free, so that the owner's local directories find it again.
    free = volume.workspace_id and not workspaces.find(db, volume.workspace_id)
    shape = shape_of({}, owner.organization.defaults, read_settings().defaults.to_spec())
    return Workspace(
        id=volume.workspace_id if free else str(uuid.uuid4()),
        sandbox_id=volume.sandbox_id,
        owner=owner,
        name=name,
        has_volume=True,
        used=True,
        install_phase="done",  # no install window may open on someone's files
        # It is not recorded as stopped: it may still run, with a forgotten policy and secrets.
        desired="hibernated",
        last_stop="Adopted by the operator.",
        **asdict(shape),
    )


def _known(db: Transaction) -> set[str]:
    volumes = (each.sandbox_id for each in sandboxes.existing(db))
    return {*volumes, *db.scalars(select(Snapshot.key)), *db.scalars(select(Garbage.key))}


def _storage() -> Storage:
    return open_storage(read_settings(), state_directory())


async def _volumes() -> list[Volume]:
    return await runtime_kind(read_settings()).list_volumes(state_directory())
