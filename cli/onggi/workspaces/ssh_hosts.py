"""Keeps the `onggi-<name>` ssh hosts current as workspaces change, once the user has set them up.

The change itself has succeeded by then, so a failure here is only a warning.
"""

import contextlib
from collections.abc import Iterator

from onggi.api.client import Client
from onggi.api.models import Workspace
from onggi.connection import embedded
from onggi.errors import OnggiError
from onggi.state import servers, ssh_config
from onggi.state.ssh_hosts import Host, editing, read, record_path
from onggi.ui.reporter import warn


def update(client: Client, workspace: Workspace) -> None:
    if _are_set_up():
        with _only_warning():
            if client.address in addresses():
                add(client, workspace)


def remove(client: Client, workspace_id: str) -> None:
    if _are_set_up():
        with _only_warning(), editing() as saved:
            saved.drop(client.address, {workspace_id})


def add(client: Client, workspace: Workspace) -> Host:
    known = read(record_path()).find(client.address, workspace.id)
    key = known.key if known else client.host_key(workspace.id)
    guest = guest_name(client, workspace)
    with editing() as saved:
        avoid = ssh_config.own_aliases()
        return saved.put(client.address, workspace.id, workspace.name, key, avoid, guest)


def guest_name(client: Client, workspace: Workspace) -> str:
    return client.access(workspace.id).guest if workspace.role == "guest" else ""


def current_address() -> str:
    return servers.configured_url(servers.load()) or servers.EMBEDDED


def saved_addresses() -> list[str]:
    return [each.url for each in servers.load().servers.values()]


def addresses() -> list[str]:
    """The current server comes first, and so gets the plain alias when two names clash."""
    local = [] if embedded.is_down() else [servers.EMBEDDED]
    return list(dict.fromkeys([current_address(), *saved_addresses(), *local]))


def _are_set_up() -> bool:
    with contextlib.suppress(OSError):  # A program that brings its own key may have no home.
        return record_path().exists()
    return False


@contextlib.contextmanager
def _only_warning() -> Iterator[None]:
    try:
        yield
    except (OnggiError, OSError) as error:
        warn(f"the ssh hosts are out of date: {error}. `onggi ssh-config` updates them")
