"""The routes of the trash, where deleted workspaces wait to be restored or purged."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from onggi_schema.api.base import Shape
from onggi_schema.api.native import Id


class TrashedWorkspace(Shape):
    id: str
    name: str
    deleted_at: datetime
    purge_at: datetime = Field(description="It goes sooner if its room is needed.")


class Trash(Shape):
    items: list[TrashedWorkspace] = Field(description="The caller's own, newest first.")
    days: float = Field(description="How long one deleted now is kept. 0 while the disk is short.")


class Deletion(Shape):
    trashed: TrashedWorkspace | None = Field(description="Null if it is gone for good.")


class WorkspaceIds(Shape):
    ids: Annotated[list[Id], Field(max_length=1000)]
