"""Updates the ssh hosts to match the workspaces of every known server, without waking any."""

import contextlib
import os

from onggi.api.client import Client
from onggi.editors import environment
from onggi.errors import OnggiError
from onggi.state import servers, ssh_config, ssh_hosts
from onggi.state.ssh_hosts import Host, record_path
from onggi.ui.reporter import warn
from onggi.workspaces.ssh_hosts import addresses, current_address, guest_name


def client_for(address: str) -> Client:
    """Sends the environment's key only to the environment's server."""
    named = os.environ.get("ONGGI_ENDPOINT") or servers.environment_key()
    return Client() if named and address == current_address() else Client(saved=address)


def refresh() -> list[Host]:
    """Gives the new list. A server that does not answer keeps the hosts that it had."""
    wanted = addresses()
    for address in wanted:
        try:
            with contextlib.closing(client_for(address)) as client:
                _refresh(client)
        except OnggiError as error:
            warn(f"the hosts of {address} were not updated: {error}")
    with ssh_hosts.editing() as saved:
        saved.hosts = [each for each in saved.hosts if each.server in (*wanted, servers.EMBEDDED)]
        saved.variables = environment.captured()
    return saved.hosts


def _refresh(client: Client) -> None:
    before = {each.workspace for each in ssh_hosts.read(record_path()).hosts}
    usable = [
        each
        for each in client.workspaces(quick=True)
        if each.status != "deleting" and each.role != "watcher"
    ]
    usable.sort(key=lambda each: (each.role != "owner", each.created_at))
    keys = [client.host_key(each.id) for each in usable]
    guests = [guest_name(client, each) for each in usable]
    avoid = ssh_config.own_aliases()
    with ssh_hosts.editing() as saved:
        saved.drop(client.address, before - {each.id for each in usable})
        for workspace, key, guest in zip(usable, keys, guests, strict=True):
            saved.put(client.address, workspace.id, workspace.name, key, avoid, guest)
