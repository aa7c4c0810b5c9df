"""HTTP to a server, a box or the embedded controller, with every failure as one of our errors.

The transport also refuses a server that is too old. It checks the protocol number of every reply,
and it asks for the number before it sends anything that could change the server's state.
"""

import contextlib
import json
import threading
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from onggi import cancellation
from onggi.connection import embedded, protocol, unix_http
from onggi.connection.unix_http import Reply
from onggi.errors import ApiError, OnggiError, UnreachableError
from onggi.state.servers import Server, environment_key, is_box
from onggi_common.channel.socket_paths import short_address
from onggi_common.protocol import PROTOCOL_HEADER

if TYPE_CHECKING:
    import httpx

    from onggi.connection.box.client import BoxClient
    from onggi_common.system.proxies import Proxy

_REPLY_SECONDS, _CONNECT_SECONDS = 60, 10


class Transport:
    def __init__(
        self, server: Server | None, *, stay_down: bool = False, own_key: bool = False
    ) -> None:
        """With no `server`, this reaches the embedded controller.

        With `stay_down`, it starts no controller that `onggi down` stopped. With `own_key`, the
        embedded controller is never sent the environment's key.
        """
        self._own_key = own_key
        self._server = server
        self._closed = False
        self._protocol_checked = False
        self._stay_down = stay_down
        self._cleanup = contextlib.ExitStack()
        self._proxy: Proxy | None = None
        self._pool: httpx.Client | None = None
        self._pooling = threading.Lock()
        self.box: BoxClient | None = None
        self.embedded = server is None
        if server and not is_box(server.url):
            self.url, self.unix_socket = server.url, None
            self._http()  # A wrong proxy or CA setting is reported at once.
        else:
            if server:
                from onggi.connection.box import client

                self.box = client.BoxClient(server.url)
            else:
                embedded.require_linux()
            self.url = "http://localhost"
            self.unix_socket = self.box.socket if self.box else embedded.socket_path()
            self._socket = self._cleanup.enter_context(short_address(self.unix_socket))
        # Unlike `url`, this differs between the embedded controller and each box.
        self.address = server.url if server else self.url

    def request(
        self, method: str, path: str, *, token: str = "", reads_only: bool = False, **options: Any
    ) -> Any:
        """Sends the API key, or `token` in its place, and gives the reply's JSON.

        `reads_only` marks a POST that changes nothing, so it needs no check beforehand.
        """
        # An old server gives some requests another meaning: 0.2.0 has no trash, and destroys on
        # DELETE. Every DELETE is checked anew, as the server may have been rolled back meanwhile.
        if method == "DELETE" or not (method == "GET" or reads_only or self._protocol_checked):
            self.check_protocol()
        return self._content(self._send(method, path, token, **options))

    def check_protocol(self) -> None:
        """Returns only if the server is new enough, whether or not it accepts the key."""
        reply = self._send("GET", "/v1/me")
        if reply.protocol is None:
            self._content(reply)  # This tells an old Onggi from a proxy's or a stranger's page.
        self._require_current(reply)

    def download(self, path: str) -> Iterator[bytes]:
        """Gives the body of a GET as it arrives."""
        if not self._protocol_checked:
            self.check_protocol()
        request = self._http().build_request("GET", self.url + path, headers=self._headers())
        send = partial(self._http().send, request, stream=True)
        with (
            self._translating_failures(),
            contextlib.closing(cancellation.abandonable(send)) as response,
        ):
            if not response.is_success:
                self._content(_read(response))
            for block in response.iter_bytes():
                cancellation.check()
                yield block

    def close(self) -> None:
        self._closed = True
        self._cleanup.close()

    def _send(self, method: str, path: str, token: str = "", **options: Any) -> Reply:
        headers = self._headers(token)
        if self.embedded and "content" not in options:
            return self._ask_embedded(method, path, headers, options)
        send = partial(self._http().request, method, self.url + path, headers=headers, **options)
        with self._translating_failures():
            return _read(cancellation.abandonable(send))

    def _ask_embedded(
        self, method: str, path: str, headers: dict[str, str], options: dict[str, Any]
    ) -> Reply:
        options = {"timeout": _REPLY_SECONDS} | options
        send = partial(unix_http.send, self._socket, method, path, headers, **options)
        try:
            return cancellation.abandonable(send)
        except unix_http.FAILURES as error:
            raise self._unreachable(error) from error

    def _http(self) -> "httpx.Client":
        import httpx

        with self._pooling:
            if not self._pool:
                timeout = httpx.Timeout(_REPLY_SECONDS, connect=_CONNECT_SECONDS)
                client = httpx.Client(trust_env=False, timeout=timeout, **self._route())
                self._pool = self._cleanup.enter_context(client)
            return self._pool

    def _headers(self, token: str = "") -> dict[str, str]:
        # The socket's short address names a descriptor, which may have been reused since.
        if self._closed:
            raise RuntimeError("the client has been closed")
        if self.box:
            from onggi.connection.box.client import may_ask

            ensure = partial(self.box.ensure, stay_down=self._stay_down, may_ask=may_ask())
            key = cancellation.abandonable(ensure)
            return {"Authorization": f"Bearer {token or key}"}
        if not self._server:
            cancellation.abandonable(partial(embedded.ensure_running, stay_down=self._stay_down))
        return {"Authorization": f"Bearer {token or self._key()}"}

    @contextlib.contextmanager
    def _translating_failures(self) -> Iterator[None]:
        import httpx

        try:
            yield
        except httpx.TransportError as error:
            raise self._unreachable(error) from error

    def _unreachable(self, error: Exception) -> UnreachableError:
        from onggi.connection import proxy

        cause = str(error) or type(error).__name__
        if self.box:
            self.box.forget_last_probe()
        where = self.address if self._server else "the embedded controller"
        advice = proxy.advice(error, self._proxy)
        return UnreachableError(f"cannot reach {where}: {cause}. {advice}")

    def _route(self) -> dict[str, Any]:
        import ssl

        import httpx

        from onggi.connection import proxy

        if self.unix_socket:
            # Loading the default context is slow, and a Unix socket never uses it.
            unused_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            return {"transport": httpx.HTTPTransport(uds=self._socket, verify=unused_tls)}
        if not self.url.startswith("https:"):
            return {}  # Plain HTTP is for loopback alone, and must not be sent through a proxy.
        tls = proxy.tls_context()
        self._proxy = proxy.proxy_for(self.url)
        if not self._proxy:
            return {"verify": tls}
        to_proxy = tls if self._proxy.scheme == "https" else None
        return {"verify": tls, "proxy": httpx.Proxy(self._proxy.url, ssl_context=to_proxy)}

    def _key(self) -> str:
        if self._server:
            return self._server.key
        return (not self._own_key and environment_key()) or embedded.local_key()

    def _require_current(self, reply: Reply) -> None:
        self._protocol_checked = False
        protocol.require_current(reply.protocol)
        self._protocol_checked = True

    def _content(self, reply: Reply) -> Any:
        status = reply.status
        try:
            content = json.loads(reply.body)
        except ValueError:
            content = None
        is_result = 200 <= status < 300 and isinstance(content, dict)
        # A 5xx without the number says nothing of the server, since a proxy or our relay may
        # have written it.
        is_refusal = status < 500 and isinstance(content, dict) and "fieldViolations" in content
        if reply.protocol is not None or is_result or is_refusal:
            self._require_current(reply)
        if is_result:
            return content
        match content:
            case {"message": str(message)} if status == 503:
                raise UnreachableError(message)
            case {"message": str(message)}:
                raise ApiError(status, message)
        if status >= 500:
            raise UnreachableError(f"{self.address} answered {status}; try again")
        raise OnggiError(
            f"{self.address} answered {status}, and not as Onggi does; check the address"
        )


def _read(response: "httpx.Response") -> Reply:
    return Reply(response.status_code, response.read(), response.headers.get(PROTOCOL_HEADER))
