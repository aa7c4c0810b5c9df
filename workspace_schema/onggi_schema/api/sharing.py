"""Sharing a workspace with a teammate, and handing it over."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from onggi_schema.api.base import Line, Shape

Role = Literal["owner", "guest", "watcher"]
UserName = Annotated[Line, Field(min_length=1)]


class NewShare(Shape):
    # There is no default, since a misspelt field would then grant more access than was meant.
    read_only: bool = Field(description="Watching and nothing else.")


class Share(Shape):
    user: str
    read_only: bool
    created_at: datetime


class Shares(Shape):
    items: list[Share]


class Transfer(Shape):
    user: UserName = Field(description="The new owner, of the same organization.")


class Transferred(Shape):
    id: str
    name: str = Field(description="Gets a number added if the new owner already uses it.")
    owner: str
