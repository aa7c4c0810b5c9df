"""HTTP to a server, a box or the embedded controller, with every failure as one of our errors."""

import contextlib
import ssl
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import httpx

from onggi import cancelling, embedded, routing
from onggi.errors import ApiError, OnggiError, UnreachableError
from onggi.servers import Server, environment_key, is_box
from onggi_common.channel.socket_paths import short_address
from onggi_common.proxies import Proxy

if TYPE_CHECKING:
    from onggi.over_ssh.link import Link

_TIMEOUT = httpx.Timeout(60, connect=10)


class Transport:
    def __init__(
        self, server: Server | None, *, stay_down: bool = False, own_key: bool = False
    ) -> None:
        """With `own_key`, the embedded controller never gets the environment's key."""
        self._own_key = own_key
        self._server = server
        self._stay_down = stay_down
        self._cleanup = contextlib.ExitStack()
        self._proxy: Proxy | None = None
        self.link: Link | None = None
        self.embedded = server is None
        if server and not is_box(server.url):
            self.url, self.unix_socket = server.url, None
            http = httpx.Client(trust_env=False, timeout=_TIMEOUT, **self._route(server.url))
        else:
            if server:
                from onggi.over_ssh import link

                self.link = link.Link(server.url)
            else:
                embedded.require_linux()
            self.url = "http://localhost"
            self.unix_socket = self.link.socket if self.link else embedded.socket_path()
            address = self._cleanup.enter_context(short_address(self.unix_socket))
            unused_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # loading the default one is slow
            socket = httpx.HTTPTransport(uds=address, verify=unused_tls)
            http = httpx.Client(transport=socket, timeout=_TIMEOUT)
        self._http = self._cleanup.enter_context(http)
        # Tells servers apart, which `url` does not.
        self.address = server.url if server else self.url

    def request(self, method: str, path: str, *, token: str = "", **options: Any) -> Any:
        """Send the API key, or `token` in its place, and give the reply's JSON."""
        headers = self._headers(token)
        send = partial(self._http.request, method, self.url + path, headers=headers, **options)
        with self._reaching():
            return self._content(cancelling.abandonable(send))

    def download(self, path: str) -> Iterator[bytes]:
        """The body of a GET, as it arrives."""
        request = self._http.build_request("GET", self.url + path, headers=self._headers())
        send = partial(self._http.send, request, stream=True)
        with self._reaching(), contextlib.closing(cancelling.abandonable(send)) as response:
            if not response.is_success:
                response.read()
                self._content(response)
            for block in response.iter_bytes():
                cancelling.check()
                yield block

    def close(self) -> None:
        self._cleanup.close()

    def _headers(self, token: str = "") -> dict[str, str]:
        if self.link:
            from onggi.over_ssh.link import may_ask

            ensure = partial(self.link.ensure, stay_down=self._stay_down, may_ask=may_ask())
            key = cancelling.abandonable(ensure)
            return {"Authorization": f"Bearer {token or key}"}
        if not self._server:
            cancelling.abandonable(partial(embedded.ensure_running, stay_down=self._stay_down))
        return {"Authorization": f"Bearer {token or self._key()}"}

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            cause = str(error) or type(error).__name__
            if self.link:
                self.link.doubt()
            where = self.address if self._server else "the embedded controller"
            advice = routing.advice(error, self._proxy)
            raise UnreachableError(f"cannot reach {where}: {cause}. {advice}") from error

    def _route(self, url: str) -> dict[str, Any]:
        if not url.startswith("https:"):
            return {}  # Plain HTTP is for loopback alone, and must not be sent through a proxy.
        tls = routing.tls_context()
        self._proxy = routing.proxy_for(url)
        if not self._proxy:
            return {"verify": tls}
        to_proxy = tls if self._proxy.scheme == "https" else None
        return {"verify": tls, "proxy": httpx.Proxy(self._proxy.url, ssl_context=to_proxy)}

    def _key(self) -> str:
        if self._server:
            return self._server.key
        return (not self._own_key and environment_key()) or embedded.local_key()

    def _content(self, response: httpx.Response) -> Any:
        try:
            content = response.json()
        except ValueError:
            content = None
        if response.is_success and isinstance(content, dict):
            return content
        match content:
            case {"message": str(message)} if response.status_code == 503:
                raise UnreachableError(message)
            case {"message": str(message)}:
                raise ApiError(response.status_code, message)
        if response.is_server_error:
            raise UnreachableError(f"{self.address} answered {response.status_code}; try again")
        raise OnggiError(
            f"{self.address} answered {response.status_code}, and not as Onggi does; "
            "check the address"
        )
