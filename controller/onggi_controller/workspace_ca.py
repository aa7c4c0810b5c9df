"""The CA under which one workspace's sidekick answers for the hosts that have a secret.

Its key comes from a seed and its signature is deterministic, so every replica makes the same bytes
at every start, and nothing is stored. P-256, since some TLS clients refuse Ed25519.
"""

import datetime
import functools

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import NameOID

_NOT_BEFORE = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
_NOT_AFTER = datetime.datetime(2120, 1, 1, tzinfo=datetime.UTC)


@functools.lru_cache(maxsize=4096)
def make_authority(seed: bytes, workspace_id: str) -> tuple[str, str]:
    """Its certificate and its key, in PEM."""
    curve = ec.SECP256R1()
    key = ec.derive_private_key(int.from_bytes(seed) % (curve.group_order - 1) + 1, curve)
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"Onggi workspace {workspace_id}")])
    identifier = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    usage = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=True,
        encipher_only=False,
        decipher_only=False,
    )
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(int.from_bytes(identifier.digest[:16]))
        .not_valid_before(_NOT_BEFORE)
        .not_valid_after(_NOT_AFTER)
        .add_extension(x509.BasicConstraints(True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(identifier, critical=False)
        .sign(key, SHA256(), ecdsa_deterministic=True)
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return certificate.public_bytes(Encoding.PEM).decode(), private.decode()
