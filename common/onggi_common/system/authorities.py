"""The public certificate authorities that a Linux system trusts."""

import contextlib
from pathlib import Path

_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Arch and Gentoo
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  # Fedora and Red Hat
    "/etc/pki/tls/certs/ca-bundle.crt",  # their older releases
    "/etc/ssl/ca-bundle.pem",  # openSUSE
    "/etc/ssl/cert.pem",  # Alpine
)


def system_bundle(root: str = "") -> str:
    """Returns the bundle of the system at `root` as PEM text, or "" if it has none."""
    for path in _BUNDLES:
        with contextlib.suppress(OSError):
            # Only a bundle's comments can hold characters that are not ASCII.
            if count(text := Path(root + path).read_text("ascii", "ignore")):
                return text
    return ""


def count(bundle: str) -> int:
    return bundle.count("-----BEGIN CERTIFICATE-----")
