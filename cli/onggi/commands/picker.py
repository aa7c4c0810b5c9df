"""Alternates between the picker and the viewer, each of which needs the whole terminal."""

import signal

from onggi.api.client import Client
from onggi.commands.attach import open_workspace
from onggi.errors import OnggiError
from onggi.picker.app import Picker, PickerState
from onggi.picker.rows import Row
from onggi.workspaces import lookup

# Textual leaves its handlers behind, and they would redraw it over the viewer.
_SIGNALS = (signal.SIGCONT, signal.SIGTSTP, signal.SIGWINCH)


def browse(client: Client) -> int:
    """Runs until the user quits the picker, and gives the exit status."""
    state = PickerState(client.workspaces(quick=True), client.quota())
    polling_client = Client(stay_down=True)
    handlers = {number: signal.getsignal(number) for number in _SIGNALS}
    while True:
        picker = Picker(polling_client, state)
        row = picker.run()
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if not row:
            return picker.return_code or 0
        state.notice = _open(client, row)


def _open(client: Client, row: Row) -> str:
    """Gives what went wrong, if anything did."""
    try:
        workspace, name = (
            lookup.find(client, row.workspace.id),
            row.session.name if row.session else None,
        )
        open_workspace(client, workspace, name, new_shell=name is None)
    except OnggiError as error:
        return str(error)
    return ""
