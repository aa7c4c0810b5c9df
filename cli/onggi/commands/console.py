"""`onggi console`."""

from onggi.commands.options import Json
from onggi.text import printable
from onggi.ui.output import print_json
from onggi.ui.reporter import note


def console(as_json: Json = False) -> None:
    """Open the console in a browser, signed in by a one-time link."""
    from onggi.commands.console_link import new_link
    from onggi.connection.transport import Transport
    from onggi.state.servers import configured_server
    from onggi.ui import web_browser

    url = new_link(Transport(configured_server()))
    if as_json:
        print_json({"url": url})
        return
    if web_browser.has_browser():
        web_browser.open_secret_page(url)
        note("Opening the console. If it does not appear, open this link.")
    note("The link signs in as you. It works once, within two minutes.")
    print(printable(url))
