"""The one secret that is kept outside the store. Every other key of the server derives from it."""

import hmac
import secrets
from pathlib import Path

from onggi_common.home.files import replace_privately
from onggi_controller.errors import SetupError
from onggi_controller.settings import Settings

_SHORTEST = 32


def read_secret(state: Path, settings: Settings) -> bytes:
    if not (path := settings.secret_file):
        if settings.database_url:
            raise SetupError("replicas must share one secret: set ONGGI_SECRET_FILE")
        if not (path := state / "secret.key").exists():
            replace_privately(path, secrets.token_hex(32))
    if len(secret := path.read_bytes().strip()) < _SHORTEST:
        raise SetupError(f"{path} must hold at least {_SHORTEST} random characters")
    return secret


def derive(secret: bytes, purpose: str) -> bytes:
    return hmac.digest(secret, purpose.encode(), "sha256")
