"""Seals secrets for the store, under a key that is derived from the server's secret.

A sealed value is `FORMAT.KEY_ID.BASE64`, in AES-256-GCM. The row's owner, name and hosts are its
associated data, so an attacker who can write to the database cannot move it to another user or
host.
"""

import base64
import hmac
import json
import os
from dataclasses import dataclass, field
from typing import Protocol

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from onggi_common.channel.framing import Message
from onggi_controller.crypto.server_secret import derive
from onggi_controller.crypto.workspace_ca import make_authority
from onggi_schema.api.secrets import Kind

_FORMAT = "1"
_NONCE_BYTES = 12


class SecretRow(Protocol):
    """The columns of the store's `Secret` that sealing reads."""

    id: str
    owner_id: str
    workspace_id: str | None
    name: str
    hosts: list[str]
    kind: Kind
    sealed: str


class UnreadableError(Exception):
    def __init__(self, row: SecretRow, cause: str) -> None:
        super().__init__(f"secret {row.name} {cause}, so it is withheld; set it again")


@dataclass(frozen=True)
class Vault:
    secret: bytes = field(repr=False)

    def seal(self, row: SecretRow, value: str) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        sealed = nonce + self._cipher().encrypt(nonce, value.encode(), _binding(row))
        return f"{_FORMAT}.{self._key_id()}.{base64.b64encode(sealed).decode()}"

    def open(self, row: SecretRow) -> str:
        try:
            version, key_id, text = row.sealed.split(".")
            if version != _FORMAT:
                raise UnreadableError(row, "was stored by a newer Onggi")
            if key_id != self._key_id():
                cause = "was encrypted under another server secret (ONGGI_SECRET_FILE, secret.key)"
                raise UnreadableError(row, cause)
            sealed = base64.b64decode(text)
            nonce, body = sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:]
            return self._cipher().decrypt(nonce, body, _binding(row)).decode()
        except (InvalidTag, ValueError):
            raise UnreadableError(row, "was damaged or altered in the database") from None

    def digest(self, message: Message) -> str:
        """The digest is keyed, since a plain hash would let a reader of the store test guesses."""
        key = derive(self.secret, "digests")
        return hmac.digest(key, json.dumps(message).encode(), "sha256").hex()

    def authority(self, workspace_id: str) -> dict[str, str]:
        seed = derive(self.secret, f"authority 1 {workspace_id}")
        certificate, key = make_authority(seed, workspace_id)
        return {"certificate": certificate, "key": key}

    def _cipher(self) -> AESGCM:
        return AESGCM(derive(self.secret, "sealing"))

    def _key_id(self) -> str:
        return derive(self.secret, "key id")[:4].hex()


def _binding(row: SecretRow) -> bytes:
    place = [row.id, row.owner_id, row.workspace_id, row.name]
    return json.dumps([_FORMAT, *place, row.hosts, row.kind]).encode()
