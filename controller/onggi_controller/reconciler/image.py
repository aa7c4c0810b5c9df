"""Makes a new workspace's system from its image, before the install window.

The worker fetches and unpacks the image, so the fence judges every address and nothing outside the
volume can be written. Until then the sandbox starts without a system, and so has run no program but
ours. That makes the step safe to repeat, to trust with a registry's login, and to share.
"""

import asyncio
import contextlib
import hashlib
import os
import time
from typing import Annotated

from pydantic import BaseModel, Field

from onggi_common.channel.framing import Message
from onggi_controller.errors import RefusedError, UnavailableError
from onggi_controller.reconciler import worker_config
from onggi_controller.reconciler.passes import Pass
from onggi_controller.reconciler.transfer_watch import while_wanted
from onggi_controller.runtimes import images
from onggi_controller.runtimes.interface import RuntimeFailedError
from onggi_controller.sandbox import egress_collector
from onggi_controller.sandbox.calls import UnansweredError, call, talking_to
from onggi_controller.sandbox.systems import arrived_folders
from onggi_controller.store import egress_log, sandboxes
from onggi_schema.images import repository_of

_CHUNK_BYTES = 2**20
_OBSTACLES = {
    "internal-address": "is not public, and the server's ONGGI_EGRESS_INTERNAL does not open it",
    "unresolved": "cannot be found by the server",
    "unreachable": "does not answer the server",
    "closed": "is closed to workspaces",
    "denied": "is denied by the workspace's egress policy",
    "denied-address": "is denied by the workspace's egress policy",
}


class _Resolved(BaseModel):
    digest: Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]


def is_due(it: Pass) -> bool:
    unmade = it.workspace.owner_id and it.workspace.install_phase == "pending"
    return bool(unmade and images.image_for(it.workspace.spec, it.settings))


async def make_system(it: Pass) -> None:
    """Leaves the sandbox stopped. Its next start is on the new system."""
    if refusal := images.refusal(it.workspace.spec, it.settings):
        raise RuntimeFailedError(refusal)
    image = images.image_for(it.workspace.spec, it.settings) or ""
    is_archive, seconds = image.startswith("/"), it.settings.install_timeout
    name = "the server's default image" if is_archive else f"the image {image}"
    await it.record(message=f"getting {name}")
    await worker_config.send(it)  # the registry may need the company's CA
    try:
        async with asyncio.timeout(seconds):
            key, reply = await while_wanted(
                _from_archive(it, image) if is_archive else _from_registry(it, image),
                lambda: it.store.read(sandboxes.still_current, it.workspace),
            )
    except TimeoutError:
        limit = f"{seconds:g} s (the server's ONGGI_INSTALL_TIMEOUT)"
        raise RuntimeFailedError(f"{name} did not arrive within {limit}") from None
    except (UnansweredError, UnavailableError):
        raise
    except RefusedError as error:
        raise RuntimeFailedError(f"{name} cannot be used: {await _obstacle(it) or error}") from None
    await it.runtime.stop(it.workspace.sandbox_id)
    await it.runtime.adopt_system(it.workspace.sandbox_id, arrived_folders(reply) or [], key)
    await it.record(
        install_phase="imaged",
        message="",
        proven_instance="",
        starting_since=time.time(),
        start_attempts=0,
    )


async def _from_registry(it: Pass, image: str) -> tuple[str, Message]:
    seconds, sandbox_id = it.settings.install_timeout + 1, it.workspace.sandbox_id
    # A registry sends its clients to other hosts, for a token and for the layers.
    opened = it.configuration() | {"installUntil": time.time() + seconds}
    await it.call("sidekick", "configure", opened)
    asked = {"login": images.login_for(image, it.settings), "maxBytes": it.settings.image_max_size}
    reply = await call(
        it.runtime, sandbox_id, "worker", "resolve_image", asked | {"image": image}, seconds
    )
    async with talking_to("worker"):
        pinned = f"{repository_of(image)}@{_Resolved.model_validate(reply).digest}"
    # The key holds the name, so a registry's lie about a digest spoils no other's image.
    if it.runtime.has_image(key := _key(pinned)):
        return key, {}
    asked["image"] = pinned
    return key, await call(it.runtime, sandbox_id, "worker", "fetch_image", asked, seconds)


async def _from_archive(it: Pass, path: str) -> tuple[str, Message]:
    try:
        file = await asyncio.to_thread(open, path, "rb")
    except OSError as error:
        raise RefusedError(f"ONGGI_DEFAULT_IMAGE cannot be read: {error.strerror}") from None
    with file:
        status = os.fstat(file.fileno())
        if it.runtime.has_image(key := _key(f"{path} {status.st_size} {status.st_mtime_ns}")):
            return key, {}
        async with talking_to("worker", it.settings.install_timeout + 1):
            channel = await it.runtime.dial(it.workspace.sandbox_id, "worker")
            with contextlib.closing(channel):
                await channel.call("unpack_image", {"maxBytes": it.settings.image_max_size})
                while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
                    await channel.send(chunk)
                await channel.send(b"")
                return key, await channel.result()


def _key(source: str) -> str:
    return hashlib.sha256(os.fsencode(source)).hexdigest()[:32]


async def _obstacle(it: Pass) -> str | None:
    """To the worker, a host that the sidekick refused is only a connection that was reset."""
    await egress_collector.collect(it.store, it.runtime, it.workspace.id, it.workspace.sandbox_id)
    for last in await it.store.read(egress_log.newest, it.workspace.id, 1):
        if obstacle := _OBSTACLES.get(last.entry["reason"]):
            return f"the address of {last.entry['host']} {obstacle}"
    return None
