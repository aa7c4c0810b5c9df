"""A workspace's secrets and its certificate authority, parsed from the `configure` call.

No secret or key may appear in a repr or an error, since both end up in logs.
"""

import re
from dataclasses import dataclass, field

from onggi_common.channel.framing import Message
from onggi_sidekick.policy.hosts import Address, split_authority

PLACEHOLDER_PATTERN = r"onggi_placeholder_[0-9a-f]{32}"
_FITS_A_HEADER = re.compile(r"[^\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]+")


@dataclass(frozen=True)
class Secret:
    placeholder: bytes
    value: bytes = field(repr=False)
    hosts: frozenset[tuple[str | Address, int]]


@dataclass(frozen=True)
class Credentials:
    secrets: tuple[Secret, ...] = ()
    authority: str = field(default="", repr=False)  # Its certificate and key, in PEM.
    trusted: str | None = field(default=None, repr=False)  # None means the system's trust store.

    def secrets_for(self, host: str | Address, port: int) -> list[Secret]:
        return [secret for secret in self.secrets if (host, port) in secret.hosts]


def parse_credentials(settings: Message) -> Credentials:
    match settings.get("secrets", []), settings.get("authority"), settings.get("trusted"):
        case [], _, _:
            return Credentials()
        case list(secrets), {"certificate": str(certificate), "key": str(key)}, (
            str() | None
        ) as trusted:
            return Credentials(tuple(map(_secret, secrets)), f"{certificate}\n{key}", trusted)
    raise ValueError("secrets must be a list, and come with an authority's certificate and key")


def _secret(entry: object) -> Secret:
    match entry:
        case {"placeholder": str(placeholder), "value": str(value), "hosts": list(hosts)} if (
            re.fullmatch(PLACEHOLDER_PATTERN, placeholder)
        ):
            if not _FITS_A_HEADER.fullmatch(value):
                raise ValueError("a secret is empty, or has a character that no header can carry")
            return Secret(placeholder.encode(), value.encode(), frozenset(map(_host, hosts)))
    raise ValueError("a secret lacks its placeholder, its value or its hosts")


def _host(text: object) -> tuple[str | Address, int]:
    if isinstance(text, str) and (found := split_authority(text)):
        return found[0], found[1] or 443
    raise ValueError("a secret's host is not HOST or HOST:PORT")
