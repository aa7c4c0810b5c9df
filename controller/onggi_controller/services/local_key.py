"""The key that the CLI on the controller's own machine finds in the state directory."""

from pathlib import Path

from sqlalchemy.orm import Session as Transaction

from onggi_common.home.files import replace_privately
from onggi_common.home.paths import CONTROLLER_KEY
from onggi_controller.store import accounts
from onggi_controller.store.organizations import DEFAULT_ORGANIZATION
from onggi_controller.store.tables import User

_USER = "local"


def renew_local_key(db: Transaction, state: Path) -> None:
    """Write a new key if the file has none that works."""
    path = state / CONTROLLER_KEY
    if not (path.exists() and accounts.live_key(db, path.read_text(errors="replace"))):
        key, _ = accounts.create_key(db, _USER, DEFAULT_ORGANIZATION)
        replace_privately(path, key)


def is_local(user: User) -> bool:
    return (user.name, user.organization.name) == (_USER, DEFAULT_ORGANIZATION)
