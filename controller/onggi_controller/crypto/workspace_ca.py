"""The CA with which one workspace's sidekick intercepts TLS to the hosts that have a secret.

Its key comes from a seed and its signature is deterministic, so every replica makes the same bytes
at every start, and nothing is stored. It uses P-256, since some TLS clients refuse Ed25519.
"""

import datetime
import functools

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding

from onggi_controller.crypto import certificates

_NOT_AFTER = datetime.datetime(2120, 1, 1, tzinfo=datetime.UTC)


@functools.lru_cache(maxsize=4096)
def make_authority(seed: bytes, workspace_id: str) -> tuple[str, str]:
    """Returns the CA's certificate and its key, in PEM."""
    curve = ec.SECP256R1()
    key = ec.derive_private_key(int.from_bytes(seed) % (curve.group_order - 1) + 1, curve)
    name = f"Onggi workspace {workspace_id}"
    certificate = certificates.describe(
        key,
        subject=name,
        issuer=name,
        not_after=_NOT_AFTER,
        constraints=x509.BasicConstraints(True, path_length=0),
        crl_sign=True,
    ).sign(key, SHA256(), ecdsa_deterministic=True)
    return certificate.public_bytes(Encoding.PEM).decode(), certificates.private_pem(key)
