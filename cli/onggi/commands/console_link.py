"""One-time links to the console."""

from urllib.parse import urlsplit

from onggi.connection.transport import Transport
from onggi.errors import ApiError, OnggiError, OutdatedServerError


def new_link(transport: Transport) -> str:
    try:
        url = str(transport.request("POST", "/v1/console-links")["url"])
    except ApiError as error:
        if error.status != 404:
            raise
        raise OutdatedServerError from None
    if transport.link:
        from onggi.stock.local_port import open_doorway

        # The box's own port cannot be reached from here.
        return f"{open_doorway(transport.link)}/console/#{urlsplit(url).fragment}"
    if not url.startswith(("http://", "https://")):
        raise OnggiError("the server's link is not a web address")
    return url
