"""The channel's mutual TLS. Every key derives from the controller's secret, so none is stored.

A sandbox's certificate can only serve, and only under that sandbox's name. The one certificate
that can dial never leaves the controller.
"""

import datetime
import hmac
import os
import ssl

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

# A sandbox may run for years, and 9999 is RFC 5280's way to say that there is no end.
_NOT_BEFORE = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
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
        with open(os.memfd_create("channel"), "w") as file:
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
        key = self._derive_key(name)
        pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        return pem.decode(), certificate

    def _describe(self, name: str, is_authority: bool) -> x509.CertificateBuilder:
        public_key = self._derive_key(name).public_key()
        identifier = x509.SubjectKeyIdentifier.from_public_key(public_key)
        usage = x509.KeyUsage(
            digital_signature=not is_authority,
            key_cert_sign=is_authority,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            crl_sign=False,
            encipher_only=False,
            decipher_only=False,
        )
        return (
            x509.CertificateBuilder()
            .subject_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)]))
            .issuer_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, _AUTHORITY)]))
            .public_key(public_key)
            .serial_number(int.from_bytes(identifier.digest[:16]))
            .not_valid_before(_NOT_BEFORE)
            .not_valid_after(_NOT_AFTER)
            .add_extension(x509.BasicConstraints(is_authority, path_length=None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(identifier, critical=False)
        )

    def _sign(self, description: x509.CertificateBuilder) -> str:
        return description.sign(self._key, algorithm=None).public_bytes(Encoding.PEM).decode()

    def _derive_key(self, name: str) -> Ed25519PrivateKey:
        seed = hmac.digest(self._secret, f"channel 1 {name}".encode(), "sha256")
        return Ed25519PrivateKey.from_private_bytes(seed)
