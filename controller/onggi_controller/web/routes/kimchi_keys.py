"""Users register their own Kimchi key, since the stock client has one key for us and its model."""

import re
from datetime import UTC, datetime

from fastapi import APIRouter

from onggi_controller.errors import ForbiddenError, RefusedError
from onggi_controller.store import accounts
from onggi_controller.web.auth.access import Caller, TheContext, TheController
from onggi_schema.api.base import Empty
from onggi_schema.api.kimchi_keys import KimchiKey, KimchiKeys, NewKimchiKey, RegisteredKimchiKey

router = APIRouter(prefix="/v1/kimchi-keys", tags=["Kimchi keys"])


@router.post("")
async def register_kimchi_key(
    wanted: NewKimchiKey, caller: Caller, context: TheContext
) -> RegisteredKimchiKey:
    """Repeating it changes nothing. The key is revoked with the Onggi key that registers it."""
    if caller.registered_by:
        raise ForbiddenError("only an Onggi key can register a Kimchi key")
    key = wanted.key.get_secret_value().strip()
    _check_strength(key)
    row, new = await context.store.write(accounts.register_key, caller, key, wanted.restore)
    return RegisteredKimchiKey(id=row.id, create_time=_time(row.created_at), new=new)


@router.get("")
async def list_kimchi_keys(caller: Caller, context: TheContext) -> KimchiKeys:
    rows = await context.store.read(accounts.registered_keys, caller.user_id)
    return KimchiKeys(items=[KimchiKey(id=r.id, create_time=_time(r.created_at)) for r in rows])


@router.delete("/{key_id}")
async def revoke_kimchi_key(key_id: str, caller: Caller, controller: TheController) -> Empty:
    await controller.context.store.write(accounts.revoke_registered_key, caller.user_id, key_id)
    await controller.end_lapsed()
    return Empty()


def _check_strength(key: str) -> None:
    if key.startswith("onggi_"):
        raise RefusedError("that is one of Onggi's keys or placeholders; give your Kimchi key")
    if not re.fullmatch(r"[!-~]{32,1024}", key):
        raise RefusedError("a Kimchi key must be 32 to 1024 ASCII characters, with no space")
    triples = {key[start : start + 3] for start in range(len(key) - 2)}
    if len(set(key)) < 10 or len(triples) < 24:
        raise RefusedError("that key is too easy to guess; use one that Kimchi issued")


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
