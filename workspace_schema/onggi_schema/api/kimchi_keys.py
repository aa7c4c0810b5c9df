"""A user's own Kimchi keys, which the server accepts in place of an Onggi key."""

from datetime import datetime

from pydantic import Field, SecretStr

from onggi_schema.api.base import Shape


class NewKimchiKey(Shape):
    key: SecretStr
    restore: bool = Field(False, description="Also if this user's same key was revoked.")


class KimchiKey(Shape):
    id: str
    create_time: datetime


class RegisteredKimchiKey(KimchiKey):
    new: bool


class KimchiKeys(Shape):
    items: list[KimchiKey]
