"""Opens a WebSocket without letting its token reach a redirect's target or, in clear, a proxy."""

from typing import Any

from websockets.asyncio.client import connect


class _Direct(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc  # Following a redirect would send the token to its target.


def open_socket(url: str, token: str, unix_socket: str | None, **options: Any) -> connect:
    if unix_socket:
        options |= {"unix": True, "path": unix_socket}
    if url.startswith("wss:"):
        from onggi.connection.proxy import proxy_for, tls_context

        proxy = proxy_for(url)
        options |= {"ssl": tls_context(), "proxy": proxy and proxy.url}
        if proxy and proxy.scheme == "https":
            options["proxy_ssl"] = options["ssl"]
    else:
        # Plain text is only for loopback, and a proxy could read the token.
        options["proxy"] = None
    headers = {"Authorization": f"Bearer {token}"}
    return _Direct(url, additional_headers=headers, compression=None, **options)
