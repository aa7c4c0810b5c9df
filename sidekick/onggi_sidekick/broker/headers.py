"""Rewrites a request's headers: it swaps placeholders for secrets, and turns compression off."""

import base64
import binascii
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from onggi_sidekick.policy.secrets import PLACEHOLDER_PATTERN, Secret

Headers = list[tuple[bytes, bytes]]

_PLACEHOLDER = re.compile(PLACEHOLDER_PATTERN.encode())
_BASIC = re.compile(rb"(basic +)(\S+)", re.IGNORECASE)
_COMPRESSING = (b"accept-encoding", b"sec-websocket-extensions")
_COMPRESSING_MESSAGES = (b"grpc-accept-encoding", b"connect-accept-encoding")
MAX_SWAPPED_BYTES = 2**17


@dataclass(frozen=True)
class Swap:
    """A header in which a placeholder was replaced with a secret."""

    name: bytes
    original: bytes
    sent: bytes = field(repr=False)
    secrets: frozenset[Secret]
    is_basic: bool


def swap(headers: Headers, secrets: Iterable[Secret]) -> tuple[Headers, list[Swap]]:
    """Returns the headers to send, and a Swap for each header that now holds a secret.

    Raises ValueError if the inserted secrets would exceed MAX_SWAPPED_BYTES.
    """
    known = {secret.placeholder: secret for secret in secrets}
    used: set[Secret] = set()
    size = 0

    def real(placeholder: re.Match[bytes]) -> bytes:
        nonlocal size
        if not (secret := known.get(placeholder[0])):
            return placeholder[0]
        if (size := size + len(secret.value)) > MAX_SWAPPED_BYTES:
            raise ValueError("too many placeholders")
        used.add(secret)
        return secret.value

    swapped, swaps = [], []
    for name, text in headers:
        basic = _BASIC.fullmatch(text) if name.lower() == b"authorization" else None
        login = _decoded(basic[2]) if basic else b""
        real_login = _PLACEHOLDER.sub(real, login)
        if basic and used:
            sent = basic[1] + base64.b64encode(real_login)
        else:
            sent = _PLACEHOLDER.sub(real, text).strip(b" \t")
        swapped.append((name, sent))
        if used:
            swaps.append(Swap(name, text, sent, frozenset(used), real_login != login))
            used.clear()
    if swaps:  # We could not mask an echo in a compressed reply.
        swapped = [
            (name, b"identity" if name.lower() in _COMPRESSING_MESSAGES else text)
            for name, text in swapped
            if name.lower() not in _COMPRESSING
        ]
        swapped.append((b"Accept-Encoding", b"identity"))
    return swapped, swaps


def _decoded(token: bytes) -> bytes:
    try:
        return base64.b64decode(token + b"==")
    except binascii.Error:
        return b""
