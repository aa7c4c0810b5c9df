"""What it takes to reach one workspace's routes and sockets."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Access:
    workspace_id: str
    # `http(s)://HOST[:PORT]/w/ID`, with no trailing slash.
    url: str
    # A workspace token, sent as `Authorization: Bearer`.
    token: str = field(repr=False)
    # For the embedded controller and a box: connect here, not to the URL's host.
    unix_socket: Path | None = None
    # The user's name, if they are a guest there.
    guest: str = ""

    def socket_url(self, route: str) -> str:
        return f"ws{self.url.removeprefix('http')}{route}"
