"""Tells a worker which certificates to trust, which placeholders to offer, and who owns it.

The workload can stall or break its worker. So this call comes after the sidekick's update, is
abandoned when the workspace changes again, and never fails a workspace.
"""

import asyncio

from onggi_controller.crypto import trust
from onggi_controller.errors import RefusedError
from onggi_controller.reconciler.passes import SHORTLY, Pass
from onggi_controller.sandbox.calls import CALL_SECONDS, UnansweredError, call
from onggi_controller.settings import KIMCHI_MODEL_HOST
from onggi_controller.store import sandboxes

_PATIENCE_SECONDS = 5.0


def is_due(it: Pass) -> bool:
    return bool(it.workspace.owner_id) and it.workspace.worker_config_digest != _digest(it)


async def send(it: Pass) -> str:
    """Returns the digest of the worker's configuration, or "" if it must be sent again."""
    booting = it.workspace.observed == "starting"
    # It is resent after any change, since an overtaken pass may have sent one without recording it.
    if not (is_due(it) if it.workspace.settled else it.workspace.owner_id):
        return it.workspace.worker_config_digest
    seconds = CALL_SECONDS if booting else _PATIENCE_SECONDS
    sending = asyncio.create_task(
        call(it.runtime, it.workspace.sandbox_id, "worker", "broker", _worker_config(it), seconds)
    )
    try:
        while not (await asyncio.wait([sending], timeout=SHORTLY))[0]:
            await it.store.read(sandboxes.still_current, it.workspace)
    finally:
        sending.cancel()
    try:
        sending.result()
    except RefusedError as error:
        if booting and isinstance(error, UnansweredError):
            raise
        return ""
    return _digest(it)


def _worker_config(it: Pass) -> dict[str, object]:
    config = it.credentials().for_worker(trust.company_certificates(it.settings))
    config["owner"] = it.workspace.owner and it.workspace.owner.name
    if it.settings.model_host != KIMCHI_MODEL_HOST:
        config["modelEndpoint"] = f"https://{it.settings.model_host}"
    return config


def _digest(it: Pass) -> str:
    return it.vault.digest(_worker_config(it))
