"""Saves the certificates that programs are to trust, in each form that they read."""

import binascii
import contextlib
import hashlib
import re
import struct
from pathlib import Path

from onggi_common.home.files import replace_privately
from onggi_common.sandbox import BASE_SYSTEM
from onggi_common.system import authorities
from onggi_worker.system import environment

_PEM = re.compile(r"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----")
_JKS_MAGIC, _JKS_VERSION, _TRUSTED_CERTIFICATE = 0xFEEDFEED, 2, 2


def save(ours: str) -> int:
    """Gives the number of public authorities. An image may have none, so the base's count too."""
    public = _certificates(authorities.system_bundle(BASE_SYSTEM) + authorities.system_bundle())
    every = public | _certificates(ours)
    Path(environment.BROKERED).mkdir(exist_ok=True)
    replace_privately(Path(environment.JAVA_CERTIFICATES), java_key_store(list(every)))
    replace_privately(Path(environment.ALL_CERTIFICATES), "\n".join(every.values()) + "\n")
    return len(public)


def _certificates(bundle: str) -> dict[bytes, str]:
    found = {}
    for each in _PEM.finditer(bundle):
        with contextlib.suppress(binascii.Error):
            found[binascii.a2b_base64(each[1])] = each[0]
    return found


def java_key_store(certificates: list[bytes]) -> bytes:
    """Writes JKS by hand, since loading `cryptography` would cost every worker memory and time."""

    def text(value: str) -> bytes:
        return struct.pack(">H", len(value)) + value.encode()

    entries = (
        struct.pack(">I", _TRUSTED_CERTIFICATE)
        + text(f"authority-{number}")
        + bytes(8)  # when it was added
        + text("X.509")
        + struct.pack(">I", len(der))
        + der
        for number, der in enumerate(certificates)
    )
    body = struct.pack(">III", _JKS_MAGIC, _JKS_VERSION, len(certificates)) + b"".join(entries)
    # The format ends with a checksum of Java's default password, a fixed phrase and the content.
    salted = "changeit".encode("utf-16-be") + b"Mighty Aphrodite" + body
    return body + hashlib.sha1(salted, usedforsecurity=False).digest()
