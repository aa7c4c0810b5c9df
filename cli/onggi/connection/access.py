"""The address and token with which a client reaches one workspace's routes and sockets."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Access:
    workspace_id: str
    # This is `http(s)://HOST[:PORT]/w/ID`, with no trailing slash.
    url: str
    # This workspace token is sent as `Authorization: Bearer`.
    token: str = field(repr=False)
    # For the embedded controller or a box, a client connects here instead of to the URL's host.
    unix_socket: Path | None = None
    # This is the user's name if they are a guest in the workspace.
    guest: str = ""

    def socket_url(self, route: str) -> str:
        return f"ws{self.url.removeprefix('http')}{route}"
