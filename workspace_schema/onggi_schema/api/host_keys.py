"""A workspace's SSH host key."""

from pydantic import Field

from onggi_schema.api.base import Shape


class HostKey(Shape):
    public_key: str = Field(description="As in known_hosts: `ssh-ed25519 AAAA…`.")
