"""Taking turns between the browser and the overlay, each of which has the terminal to itself."""

import signal

from onggi.api.client import Client
from onggi.commands.attach import open_workspace
from onggi.errors import OnggiError
from onggi.picker.app import Browser, Place
from onggi.picker.rows import Row
from onggi.workspaces import lookup

# Textual leaves its handlers behind, and they would redraw it over the overlay.
_SIGNALS = (signal.SIGCONT, signal.SIGTSTP, signal.SIGWINCH)


def browse(client: Client) -> int:
    """Gives the exit status."""
    place = Place(client.workspaces(quick=True), client.quota())
    watching = Client(stay_down=True)
    handlers = {number: signal.getsignal(number) for number in _SIGNALS}
    while True:
        browser = Browser(watching, place)
        row = browser.run()
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if not row:
            return browser.return_code or 0
        place.notice = _open(client, row)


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
