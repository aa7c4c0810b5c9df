"""The CA certificates that sidekicks and sandboxes trust, as PEM text. Each file is read once.

Only certificates are taken from a file, so a private key that is kept beside them never travels.
"""

import functools
import os
import re
import ssl
from collections.abc import Iterable
from pathlib import Path

import certifi

from onggi_common.system.authorities import system_bundle
from onggi_controller.errors import SetupError
from onggi_controller.settings import Settings

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE")


def upstream_certificates(settings: Settings) -> str | None:
    """The CAs that sidekicks verify hosts against. With None, they use their system's store."""
    if not (named := _named(settings)) and not os.environ.get("SSL_CERT_DIR"):
        return None
    return _pem(named + _in_system(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")))


def company_certificates(settings: Settings) -> str:
    """The CAs that sandboxes trust in addition to the public ones."""
    if not (named := _named(settings)):
        return ""
    public = set(_in_file(Path(certifi.where())))
    return _pem(each for each in named if each not in public)


def _named(settings: Settings) -> tuple[str, ...]:
    company = _checked("ONGGI_COMPANY_CA", settings.company_ca) if settings.company_ca else ()
    store = os.environ.get("SSL_CERT_FILE")
    return company + (_checked("SSL_CERT_FILE", Path(store)) if store else ())


@functools.cache
def _checked(variable: str, path: Path) -> tuple[str, ...]:
    try:
        found = _in_file(path)
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=_pem(found))
    except (ssl.SSLError, ValueError):
        raise SetupError(
            f"{variable}: {path} is not a file of PEM certificates. "
            "`openssl x509 -inform der` converts a binary one"
        ) from None
    except OSError as error:
        raise SetupError(f"{variable}: cannot read {path}: {error.strerror}") from None
    return found


@functools.cache
def _in_system(file: str | None, directory: str | None) -> tuple[str, ...]:
    defaults = ssl.get_default_verify_paths()
    # The interpreter may have been built for a system that keeps its bundle elsewhere.
    bundled = () if file else _in_text(system_bundle())
    file, directory = file or defaults.openssl_cafile, directory or defaults.openssl_capath
    # OpenSSL looks in a directory only under names that are hashes.
    paths = [Path(file), *sorted(Path(directory).glob("????????.[0-9]"))]
    readable = (path for path in paths if os.access(path, os.R_OK))
    return bundled + tuple(each for path in readable for each in _in_file(path))


@functools.cache
def _in_file(path: Path) -> tuple[str, ...]:
    return _in_text(path.read_text("latin-1"))


def _in_text(text: str) -> tuple[str, ...]:
    bodies = ("".join(body.split()) for body in _CERTIFICATE.findall(text))
    return tuple("\n".join(re.findall(".{1,64}", body)) for body in bodies)


def _pem(bodies: Iterable[str]) -> str:
    return "".join(
        f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n"
        for body in dict.fromkeys(bodies)
    )
