"""The controller's two sockets: its one port, and a private one for the CLI beside it."""

import contextlib
import ipaddress
import socket
from collections.abc import Iterator
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from onggi_common.channel.socket_paths import short_address
from onggi_controller.errors import SetupError
from onggi_controller.server.connection_limit import LimitedHttp
from onggi_controller.settings import Settings
from onggi_controller.web.gateway.relay import MAX_FRAME_BYTES


def bind_port(host: str, port: int, settings: Settings) -> socket.socket:
    """Binds without listening, so that sidekicks can learn the port before it opens."""
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        protected = settings.tls_cert or settings.behind_tls_proxy
        if not (protected or ipaddress.ip_address(address[0]).is_loopback):
            raise SetupError(
                f"keys would cross the network in the clear on {host}: set ONGGI_TLS_CERT and "
                "ONGGI_TLS_KEY, or ONGGI_BEHIND_TLS_PROXY=true if a proxy ends TLS"
            )
        bound = socket.socket(family, kind)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind(address)
    except OSError as error:
        raise SetupError(
            f"cannot listen on {host} port {port} ({error.strerror}); choose another with --port"
        ) from None
    return bound


def own_url(bound: socket.socket, settings: Settings) -> str:
    """Gives the address at which a browser on this machine reaches the port."""
    host, port = bound.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    host = f"[{host}]" if ":" in host else host
    if settings.tls_cert:
        return f"https://{settings.domain or host}:{port}"
    return f"http://{host}:{port}"


def bind_path(path: Path) -> socket.socket:
    path.unlink(missing_ok=True)
    bound = socket.socket(socket.AF_UNIX)
    with short_address(path) as address:
        bound.bind(address)
    return bound


class Listener(uvicorn.Server):
    def __init__(self, app: ASGIApp, cert: Path | None = None, key: Path | None = None) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            http=LimitedHttp,
            ws="websockets-sansio",
            ws_max_size=MAX_FRAME_BYTES,
            ws_per_message_deflate=False,
            timeout_keep_alive=75,  # longer than clients and load balancers keep an idle connection
            timeout_graceful_shutdown=5,
            ssl_certfile=cert,
            ssl_keyfile=key,
        )
        try:
            config.load()
        except OSError as error:
            raise SetupError(f"ONGGI_TLS_CERT and ONGGI_TLS_KEY do not load: {error}") from None
        super().__init__(config)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `process.serve` has one handler for both listeners
