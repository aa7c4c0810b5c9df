"""Opens a WebSocket that carries a token, as carefully as the API client sends a key."""

from typing import Any

from websockets.asyncio.client import connect


class _Direct(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc  # Following one would take the token along.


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
        options["proxy"] = None  # Plain text is for loopback alone: a proxy would read the token.
    headers = {"Authorization": f"Bearer {token}"}
    return _Direct(url, additional_headers=headers, compression=None, **options)
