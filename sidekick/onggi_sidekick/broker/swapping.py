"""Rewrites a request's headers for its host: real values in, and no compression of the answer."""

import base64
import binascii
import re
from collections.abc import Iterable

from onggi_sidekick.credentials import PLACEHOLDER_PATTERN, Secret

Headers = list[tuple[bytes, bytes]]

_PLACEHOLDER = re.compile(PLACEHOLDER_PATTERN.encode())
_BASIC = re.compile(rb"(basic +)(\S+)", re.IGNORECASE)
_COMPRESSING = (b"accept-encoding", b"sec-websocket-extensions")
MAX_SWAPPED_BYTES = 2**17


def swap(headers: Headers, secrets: Iterable[Secret]) -> tuple[Headers, set[bytes]]:
    """The headers to send, and the Basic credentials in them that hold a secret.

    Raises ValueError if they would grow past MAX_SWAPPED_BYTES.
    """
    values = {secret.placeholder: secret.value for secret in secrets}
    size = 0

    def real(placeholder: re.Match[bytes]) -> bytes:
        nonlocal size
        value = values.get(placeholder[0], placeholder[0])
        if (size := size + len(value)) > MAX_SWAPPED_BYTES:
            raise ValueError("too many placeholders")
        return value

    swapped, encoded = [], set()
    for name, text in headers:
        basic = _BASIC.fullmatch(text) if name.lower() == b"authorization" else None
        login = _decoded(basic[2]) if basic else b""
        if basic and (real_login := _PLACEHOLDER.sub(real, login)) != login:
            encoded.add(token := base64.b64encode(real_login))
            swapped.append((name, basic[1] + token))
        else:
            swapped.append((name, _PLACEHOLDER.sub(real, text).strip(b" \t")))
    if swapped != headers:  # an echo in a compressed answer could not be masked
        swapped = [header for header in swapped if header[0].lower() not in _COMPRESSING]
        swapped.append((b"Accept-Encoding", b"identity"))
    return swapped, encoded


def _decoded(token: bytes) -> bytes:
    try:
        return base64.b64decode(token + b"==")
    except binascii.Error:
        return b""
