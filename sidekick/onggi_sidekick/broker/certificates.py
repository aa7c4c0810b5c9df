"""TLS contexts for an intercepted connection: one faces the client, and one the real host."""

import datetime
import functools
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from onggi_common.system.authorities import system_bundle
from onggi_common.system.memory_files import memory_file
from onggi_sidekick.policy.hosts import Address

HTTP1, HTTP2 = "http/1.1", "h2"

_MAX_COMMON_NAME = 64
_SIGNING_ONLY = x509.KeyUsage(True, *[False] * 8)


def server_context(authority: str, host: str | Address, protocol: str = HTTP1) -> ssl.SSLContext:
    return _server_context(authority, host, protocol, datetime.datetime.now(datetime.UTC).date())


@functools.lru_cache(maxsize=64)
def _server_context(
    authority: str, host: str | Address, protocol: str, today: datetime.date
) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols([protocol])
    # `ssl` loads a key only from a path, so we give it a file in memory, which never reaches a
    # disk.
    with open(memory_file("leaf"), "wb", buffering=0) as file:
        file.write(issue(authority, host, today))
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context


def issue(authority: str, host: str | Address, today: datetime.date) -> bytes:
    """Returns a certificate and its key in PEM, with the extensions that strict clients need."""
    issuer = x509.load_pem_x509_certificate(authority.encode())
    issuer_key = serialization.load_pem_private_key(authority.encode(), None)
    if not isinstance(issuer_key, ec.EllipticCurvePrivateKey):
        raise ValueError("the workspace's authority has no elliptic-curve key")
    issuer_id = issuer.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
    key = ec.generate_private_key(ec.SECP256R1())
    midnight = datetime.datetime.combine(today, datetime.time(), datetime.UTC)
    name = x509.DNSName(host) if isinstance(host, str) else x509.IPAddress(host)
    subject = x509.NameAttribute(NameOID.COMMON_NAME, str(host)[:_MAX_COMMON_NAME])
    builder = x509.CertificateBuilder(
        issuer_name=issuer.subject,
        subject_name=x509.Name([subject]),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=midnight - datetime.timedelta(days=1),
        not_valid_after=midnight + datetime.timedelta(days=7),
    )
    for extension, critical in (
        (x509.SubjectAlternativeName([name]), False),
        (x509.BasicConstraints(ca=False, path_length=None), True),
        (_SIGNING_ONLY, True),
        (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False),
        (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
        (x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(issuer_id), False),
    ):
        builder = builder.add_extension(extension, critical)
    pem = serialization.Encoding.PEM
    return builder.sign(issuer_key, hashes.SHA256()).public_bytes(pem) + key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def client_context(trusted: str | None, protocols: list[str]) -> ssl.SSLContext:
    """Use the result before the next `await`, since the next call changes its protocols.

    A connection copies them when it is made. A context for each list would hold the whole trust
    store again.
    """
    context = _client_context(trusted)
    context.set_alpn_protocols(protocols)
    return context


@functools.lru_cache(maxsize=1)
def _client_context(trusted: str | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Trust an intermediate in the bundle, as curl does.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if trusted is None:
        context.load_default_certs()
        # A relocated interpreter looks in its own prefix, which the sidekick's uid may not read.
        context.load_verify_locations(capath="/etc/ssl/certs")
        if bundle := system_bundle():
            context.load_verify_locations(cadata=bundle)
    else:
        # Bundles have comments in any language, and `ssl` takes only ASCII.
        context.load_verify_locations(cadata=trusted.encode("ascii", "ignore").decode())
    return context
