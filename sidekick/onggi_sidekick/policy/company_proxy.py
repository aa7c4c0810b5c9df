"""The settings of the operator's company proxy, and the names that must not be sent to it."""

import base64
from dataclasses import dataclass

from onggi_common.system.proxies import Proxy, parse_proxy

# The meaning of these names depends on where they are resolved, as with a cloud's metadata service.
_LOCAL_ENDINGS = (".localhost", ".localdomain", ".local", ".internal", ".arpa", ".svc")


@dataclass(frozen=True)
class CompanyProxy:
    server: Proxy
    no_proxy: str

    @property
    def token(self) -> bytes:
        """The login as Basic authentication sends it; empty if there is none."""
        login = self.server.login
        return base64.b64encode(":".join(login).encode()) if login else b""


def parse_company_proxy(settings: object) -> CompanyProxy | None:
    match settings:
        case None:
            return None
        case {"url": str(url), "noProxy": str(no_proxy)} if url.startswith("http://"):
            return CompanyProxy(parse_proxy(url), no_proxy)
    raise ValueError("the upstream proxy needs an http:// url and noProxy")


def is_local_name(name: str) -> bool:
    return "." not in name or name.endswith(_LOCAL_ENDINGS)
