"""The routes under /v1/snapshots."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from onggi_schema.api.base import Shape
from onggi_schema.api.native import Id, Name

SnapshotStatus = Literal["pending", "ready", "failed"]


class NewSnapshot(Shape):
    workspace: Id
    name: Name | None = Field(
        None, description="The workspace's by default. Gets a number added if it is in use."
    )


class Snapshot(Shape):
    id: str
    name: str
    status: SnapshotStatus
    message: str = Field(description="Why it failed.")
    workspace_id: str | None = Field(description="Null only while it is being imported.")
    workspace_name: str
    size_bytes: int = Field(description="As stored, compressed.")
    created_at: datetime


class Snapshots(Shape):
    items: list[Snapshot]
