"""The company proxy that sidekicks are told to dial through."""

import os

from onggi_common.channel.framing import Message
from onggi_common.system.loopback import is_loopback
from onggi_common.system.proxies import parse_proxy
from onggi_controller.errors import SetupError
from onggi_controller.runtimes.registry import runtime_kind
from onggi_controller.settings import Settings


def upstream_proxy(settings: Settings) -> Message | None:
    ours = settings.proxy and settings.proxy.get_secret_value()
    variable, url = ("ONGGI_PROXY", ours) if ours else _usual("https_proxy")
    if url.strip().lower() in ("", "none"):
        return None
    try:
        proxy = parse_proxy(url)
        if proxy.scheme != "http":
            raise ValueError("workspaces cannot speak TLS to a proxy; give its http:// address")
        if is_loopback(proxy.host) and not runtime_kind(settings).on_this_machine:
            raise ValueError("loopback in a pod is the sandbox's own; give the proxy's address")
    except ValueError as error:
        raise SetupError(
            f"{variable}: {error}. Or set ONGGI_PROXY=none, and workspaces connect directly"
        ) from None
    return {"url": proxy.url, "noProxy": settings.no_proxy or _usual("no_proxy")[1]}


def _usual(name: str) -> tuple[str, str]:
    """As for curl, the lower-case variable comes first."""
    name = name if os.environ.get(name) else name.upper()
    return name, os.environ.get(name, "")
