"""The channel's mutual TLS. Every key derives from the controller's secret, so none is stored.

A sandbox's certificate can only serve, and only under that sandbox's name. The one certificate
that can dial never leaves the controller.
"""

import datetime
import ssl

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID

from onggi_common.system.memory_files import memory_file
from onggi_controller.crypto import certificates
from onggi_controller.crypto.server_secret import derive

# A sandbox may run for years, and 9999 is RFC 5280's way to say that there is no end.
_NOT_AFTER = datetime.datetime(9999, 12, 31, 23, 59, 59, tzinfo=datetime.UTC)
_AUTHORITY = "authority.onggi"


def server_name(sandbox_id: str) -> str:
    return f"{sandbox_id}.sandbox.onggi"


class Authority:
    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._key = self._derive_key(_AUTHORITY)
        self._certificate = self._sign(self._describe(_AUTHORITY, is_authority=True))

    def sidekick_files(self, sandbox_id: str) -> dict[str, str]:
        key, certificate = self._issue(server_name(sandbox_id), ExtendedKeyUsageOID.SERVER_AUTH)
        return {"tls.key": key, "tls.crt": certificate, "ca.crt": self._certificate}

    def dialling_context(self, service: str) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.load_verify_locations(cadata=self._certificate)
        context.set_alpn_protocols([service])
        # `ssl` takes a key only from a path, and this one is on no disk.
        with open(memory_file("channel"), "w") as file:
            file.writelines(self._issue("controller.onggi", ExtendedKeyUsageOID.CLIENT_AUTH))
            file.flush()
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        return context

    def _issue(self, name: str, purpose: x509.ObjectIdentifier) -> tuple[str, str]:
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        certificate = self._sign(
            self._describe(name, is_authority=False)
            .add_extension(issuer, critical=False)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([purpose]), critical=False)
        )
        return certificates.private_pem(self._derive_key(name)), certificate

    def _describe(self, name: str, is_authority: bool) -> x509.CertificateBuilder:
        return certificates.describe(
            self._derive_key(name),
            subject=name,
            issuer=_AUTHORITY,
            not_after=_NOT_AFTER,
            constraints=x509.BasicConstraints(is_authority, path_length=None),
        )

    def _sign(self, description: x509.CertificateBuilder) -> str:
        return description.sign(self._key, algorithm=None).public_bytes(Encoding.PEM).decode()

    def _derive_key(self, name: str) -> Ed25519PrivateKey:
        return Ed25519PrivateKey.from_private_bytes(derive(self._secret, f"channel 1 {name}"))
