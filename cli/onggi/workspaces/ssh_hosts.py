"""Keeps the ssh hosts current as the client changes workspaces, once the user has asked for them.

The change itself has succeeded, so a failure here is only a warning.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from onggi.api.models import Workspace
from onggi.errors import OnggiError
from onggi.ui.reporter import warn
from onggi_common.home.paths import config_directory

if TYPE_CHECKING:
    from onggi.api.client import Client


def record_path() -> Path:
    return config_directory() / "ssh" / "hosts.json"


def seen(client: "Client", workspace: Workspace) -> Workspace:
    if _wanted():
        from onggi.editors import host_list

        with _only_warning():
            if client.address in host_list.addresses():
                host_list.add(client, workspace)
    return workspace


def gone(client: "Client", workspace_id: str) -> None:
    if _wanted():
        from onggi.state import ssh_hosts

        with _only_warning(), ssh_hosts.editing() as book:
            book.drop(client.address, {workspace_id})


def _wanted() -> bool:
    with contextlib.suppress(OSError):  # a program with a key of its own may have no home
        return record_path().exists()
    return False


@contextlib.contextmanager
def _only_warning() -> Iterator[None]:
    try:
        yield
    except (OnggiError, OSError) as error:
        warn(f"the ssh hosts are out of date: {error}. `onggi ssh-config` updates them")
