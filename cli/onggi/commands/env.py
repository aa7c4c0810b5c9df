"""`onggi env`."""

import os
import shlex
import sys

from onggi.errors import ApiError, OnggiError
from onggi.ui.reporter import note, warn
from onggi_common.home.paths import LOOPBACK_ENDING


def env() -> None:
    """Print the exports that point the stock `kimchi` here: eval "$(onggi env)".

    It also registers your Kimchi key with the server, since `kimchi` presents no other.
    """
    from onggi.connection.box.client import BoxClient
    from onggi.connection.transport import Transport
    from onggi.state.servers import configured_server, is_box
    from onggi.stock import helper, keys, local_port

    server = configured_server()
    # KIMCHI_API_KEY is left alone: kimchi would present it to its model, and save it as its login.
    box = BoxClient(server.url) if server and is_box(server.url) else None
    endpoint = server.url if server and not box else local_port.ensure_open(box)
    exports = {"KIMCHI_REMOTE_ENDPOINT": endpoint, "KIMCHI_PROXY_HELPER": str(helper.install())}
    if endpoint.startswith("http:"):
        exports |= _proxy_exceptions()
    for name, value in exports.items():
        print(f"export {name}={shlex.quote(value)};")
    # The exports are printed before anything that may fail, because without them kimchi uploads to
    # its vendor's server.
    if box and sys.platform != "linux":
        raise OnggiError(
            "kimchi tells a box's workspaces apart by loopback addresses that only Linux has; "
            "use `onggi teleport`, or a server with an https address"
        )
    transport = Transport(server)
    transport.request("GET", "/v1/me")
    if not (found := keys.own_keys()):
        warn("kimchi has no key yet; run `kimchi login`, then `onggi kimchi-key add`")
    for key, source in found.items():
        if key.startswith("onggi_"):
            continue
        try:
            if keys.register(transport, key, restore=False)["new"]:
                note(f"The server now accepts the Kimchi key in {source} as yours.")
        except ApiError as error:
            raise OnggiError(f"cannot register the key in {source}: {error}") from error


def _proxy_exceptions() -> dict[str, str]:
    """Keeps plain HTTP to loopback away from a proxy, which could read the key."""
    if not (os.environ.get("http_proxy") or os.environ.get("HTTP_PROXY")):
        return {}
    listed = [os.environ.get(name, "") for name in ("no_proxy", "NO_PROXY")]
    if "*" in listed:
        return {}
    hosts = [*",".join(listed).split(","), "localhost", "127.0.0.1", LOOPBACK_ENDING]
    return dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(dict.fromkeys(filter(None, hosts))))
