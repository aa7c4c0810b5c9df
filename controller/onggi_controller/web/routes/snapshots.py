"""The routes under /v1/snapshots."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request
from fastapi.responses import StreamingResponse

from onggi_controller.services.context import Context
from onggi_controller.services.snapshots import receive, take
from onggi_controller.store import snapshots, tables
from onggi_controller.web.auth.access import Caller, StreamCaller, TheContext
from onggi_schema.api.base import WORKSPACE_ID_PATTERN, Empty
from onggi_schema.api.native import Name
from onggi_schema.api.snapshots import NewSnapshot, Snapshot, Snapshots

router = APIRouter(prefix="/v1/snapshots", tags=["Snapshots"])

SnapshotId = Annotated[str, Path(pattern=WORKSPACE_ID_PATTERN)]
Wait = Annotated[float, Query(ge=0, le=25, description="Seconds to wait while it is pending.")]

_POLL_SECONDS = 0.1
_BYTES = "application/octet-stream"
_CONTENT: dict[str, Any] = {"content": {_BYTES: {"schema": {"type": "string", "format": "binary"}}}}


@router.get("")
async def list_snapshots(caller: Caller, context: TheContext) -> Snapshots:
    """Lists the snapshots that are ready, oldest first."""
    rows = await context.store.read(snapshots.listed, caller.user_id)
    return Snapshots(items=[_describe(row) for row in rows])


@router.put("/{snapshot_id}")
async def create_snapshot(
    snapshot_id: SnapshotId,
    wanted: NewSnapshot,
    caller: Caller,
    context: TheContext,
    wait: Wait = 0,
) -> Snapshot:
    """The client chooses the id, so that it can repeat the request or clean up after it."""
    row = await take(context, snapshot_id, caller.user_id, wanted)
    return await _concluded(context, row, wait)


@router.get("/{snapshot_id}")
async def get_snapshot(
    snapshot_id: Annotated[Name, Path(description="Or its name, or the start of its id.")],
    caller: Caller,
    context: TheContext,
    wait: Wait = 0,
) -> Snapshot:
    """A snapshot that is pending or has failed is found only by its full id."""
    row = await context.store.read(snapshots.find, caller.user_id, snapshot_id)
    return await _concluded(context, row, wait)


@router.delete("/{snapshot_id}")
async def delete_snapshot(snapshot_id: SnapshotId, caller: Caller, context: TheContext) -> Empty:
    """Deletes the snapshot, or cancels it if pending. Forks and archives are not affected."""
    await context.store.write(snapshots.delete, snapshot_id, caller.user_id)
    return Empty()


@router.get("/{snapshot_id}/content", response_class=StreamingResponse, responses={200: _CONTENT})
async def export_snapshot(
    snapshot_id: SnapshotId, caller: StreamCaller, context: TheContext
) -> StreamingResponse:
    row = await context.store.write(snapshots.export, snapshot_id, caller.user_id)
    chunks = context.storage.read(row.key)
    first = await anext(chunks, b"")  # so that an outage is an error, and not a broken download

    async def content() -> AsyncIterator[bytes]:
        async with contextlib.aclosing(chunks):
            yield first
            async for chunk in chunks:
                yield chunk

    length = {"Content-Length": str(row.size_bytes)}
    return StreamingResponse(content(), media_type=_BYTES, headers=length)


@router.put("/{snapshot_id}/content", openapi_extra={"requestBody": _CONTENT})
async def import_snapshot(
    snapshot_id: SnapshotId,
    request: Request,
    caller: StreamCaller,
    context: TheContext,
    name: Annotated[Name | None, Query()] = None,
) -> Snapshot:
    return _describe(await receive(context, snapshot_id, caller.user_id, name, request.stream()))


async def _concluded(context: Context, row: tables.Snapshot, wait: float) -> Snapshot:
    deadline = time.monotonic() + wait
    while row.status == "pending" and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
        row = await context.store.read(snapshots.owned, row.id, row.owner_id)
    return _describe(row)


def _describe(row: tables.Snapshot) -> Snapshot:
    return Snapshot.model_validate(
        {
            "id": row.id,
            "name": row.name,
            "status": row.status,
            "message": row.message,
            "workspace_id": row.contents.get("workspace_id"),
            "workspace_name": row.contents.get("workspace_name", ""),
            "size_bytes": row.size_bytes,
            "created_at": row.created_at,
        }
    )
