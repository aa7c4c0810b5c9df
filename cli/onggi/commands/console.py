"""`onggi console`."""

from urllib.parse import urlsplit

from onggi.commands.options import Json
from onggi.errors import OnggiError
from onggi.text import printable
from onggi.ui.output import print_json
from onggi.ui.reporter import note


def console(as_json: Json = False) -> None:
    """Open the console in a browser, signed in by a one-time link."""
    from onggi.ui import web_browser

    url = _sign_in_url()
    if as_json:
        print_json({"url": url})
        return
    if web_browser.has_browser():
        web_browser.open_secret_page(url)
        note("Opening the console. If it does not appear, open this link.")
    note("The link signs in as you. It works once, within two minutes.")
    print(printable(url))


def _sign_in_url() -> str:
    from onggi.connection.transport import Transport
    from onggi.state.servers import configured_server

    transport = Transport(configured_server())
    url = str(transport.request("POST", "/v1/console-links")["url"])
    if transport.box:
        from onggi.stock import local_port

        # The box's own port cannot be reached from here.
        return f"{local_port.ensure_open(transport.box)}/console/#{urlsplit(url).fragment}"
    if not url.startswith(("http://", "https://")):
        raise OnggiError("the server's link is not a web address")
    return url
