"""`onggi console`."""

import contextlib
import sys

from onggi.commands.options import Json
from onggi.output import note, print_json, printable


def console(as_json: Json = False) -> None:
    """Open the console in a browser, signed in by a one-time link."""
    from onggi import opening
    from onggi.console import new_link, relay
    from onggi.servers import configured_server
    from onggi.transport import Transport

    def announce(url: str) -> None:
        if as_json:
            print_json({"url": url})
        else:
            if opening.has_browser():
                opening.open_secret_page(url)
                note("Opening the console. If it does not appear, open this link.")
            note("The link signs in as you. It works once, within two minutes.")
            print(printable(url))
        sys.stdout.flush()

    server = configured_server()
    with contextlib.closing(Transport(server)) as transport:
        if not (server and server.url.startswith("ssh://")):
            announce(new_link(transport))
            return
        import asyncio

        note("The console comes through SSH while this command runs. Ctrl+C ends it.")
        with contextlib.suppress(KeyboardInterrupt):
            asyncio.run(relay(transport, announce))
