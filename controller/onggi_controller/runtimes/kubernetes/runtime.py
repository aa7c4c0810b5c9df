"""Implements `Runtime` with a pod, a volume claim and a Secret for each sandbox."""

import asyncio
import contextlib
import hashlib
import socket
import weakref
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from importlib.metadata import version
from typing import get_args

from onggi_common.channel.calls import Channel
from onggi_common.channel.framing import Message
from onggi_controller.errors import SetupError
from onggi_controller.runtimes.interface import (
    NoRoomForVolumeError,
    Observation,
    RuntimeFailedError,
    SandboxShape,
    Service,
    State,
    Volume,
)
from onggi_controller.runtimes.kubernetes import manifests, statuses
from onggi_controller.runtimes.kubernetes.api import Api, ApiError, Kind
from onggi_controller.runtimes.kubernetes.certificates import Authority, server_name
from onggi_controller.runtimes.kubernetes.manifests import CHANNEL_PORT, Manifest, object_name
from onggi_controller.runtimes.kubernetes.pod_watch import PodWatch
from onggi_controller.runtimes.kubernetes.settings import read_settings
from onggi_controller.runtimes.kubernetes.volumes import lacking_bytes, list_claims

_DIAL_SECONDS = 5
_STOP_SECONDS = manifests.GRACE_SECONDS + 15
_RECHECK_SECONDS = 2
_ORDINARY_START = timedelta(seconds=4)
# A quota counts a pod for a moment after it has gone, so a refusal must be repeated to be final.
_REFUSAL_PAUSES = (0.25, 0.75, 2.0)
_REFUSALS = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.FORBIDDEN,
    HTTPStatus.NOT_FOUND,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)
# These are the ports of the API server behind its Service, and of every node's kubelet.
_CLUSTER_PORTS = (6443, 10250)


class KubernetesRuntime:
    _api: Api
    _watch: PodWatch
    _watching: asyncio.Task[None]
    _closed: Message

    def __init__(self, secret: bytes, own_port: int) -> None:
        self._settings = read_settings()
        self._own_port = own_port
        self._authority = Authority(secret)
        self._contexts = {
            name: self._authority.dialling_context(name) for name in get_args(Service)
        }
        self._changes = weakref.WeakValueDictionary[str, asyncio.Event]()

    async def open(self, on_change: Callable[[str], None]) -> None:
        def report(sandbox_id: str) -> None:
            if changed := self._changes.pop(sandbox_id, None):
                changed.set()
            on_change(sandbox_id)

        self._api = await Api.connect(self._settings.namespace)
        networks = set(map(str, self._settings.closed))
        for host in filter(None, (self._api.host, self._settings.service)):
            networks |= await _addresses(host)
        ports = {CHANNEL_PORT, self._own_port, *_CLUSTER_PORTS}
        self._closed = {"networks": sorted(networks), "internalPorts": sorted(ports)}
        self._watch = PodWatch(self._api, report)
        self._watching = asyncio.create_task(self._watch.run())

    async def close(self) -> None:
        self._watching.cancel()
        await asyncio.wait([self._watching])
        await self._api.close()

    async def refusal(self) -> str | None:
        if not self._watch.live:
            try:
                await self._api.search("pods", limit="1")
            except ApiError as error:
                return f"no pod can be made now: {error}; try again, or tell the operator"
        return None

    def lacks_disk(self) -> bool:
        """Each claim has its own disk. A cluster that has no more says so in `create_volume`."""
        return False

    def edition(self) -> str:
        making = f"{version('onggi')} {self._settings.model_dump_json()}"
        return hashlib.sha256(making.encode()).hexdigest()

    def closed(self) -> Message:
        return self._closed

    async def observe(self, sandbox_id: str) -> Observation:
        try:
            return self._watch.running(sandbox_id) or await self._read(object_name(sandbox_id))
        except ApiError as error:
            return Observation(State.UNKNOWN, str(error))

    async def create_volume(self, sandbox_id: str, shape: SandboxShape) -> None:
        # It is looked up first, because a full quota refuses even a claim that exists.
        if not await self._find_claim(object_name(sandbox_id)):
            claim = manifests.make_claim(sandbox_id, shape, self._settings)
            await self._create("persistentvolumeclaims", claim, "volume")

    async def start(self, sandbox_id: str, shape: SandboxShape, *, bare: bool = False) -> None:
        name = object_name(sandbox_id)
        if pod := await self._api.find("pods", name):
            if statuses.read_pod(pod).state is not State.STOPPED:
                return
            await self._api.delete("pods", name, pod["metadata"]["uid"])
            await self._wait_until_gone(sandbox_id)
        if not (claim := await self._find_claim(name)):
            raise RuntimeFailedError("its volume is gone; delete the workspace and make a new one")
        secret = manifests.make_secret(sandbox_id, self._authority.sidekick_files(sandbox_id))
        await self._api.delete("secrets", name)  # an old Secret may have been issued by another CA
        await self._create("secrets", secret, "Secret")
        folders = [] if bare else manifests.system_folders(claim)
        pod = manifests.make_pod(sandbox_id, shape, self._settings, folders)
        await self._create("pods", pod, "pod")

    def has_image(self, key: str) -> bool:
        """A pod cannot mount an overlay, so each volume needs a copy."""
        return False

    async def adopt_system(self, sandbox_id: str, folders: list[str], key: str = "") -> None:
        """The next pod's init container moves it into place."""
        note = manifests.make_system_note(folders)
        await self._api.patch("persistentvolumeclaims", object_name(sandbox_id), note)

    async def assign(self, volume: Volume) -> None:
        name = object_name(volume.sandbox_id)
        await self._api.patch("persistentvolumeclaims", name, manifests.make_label(volume))
        await self._api.patch("pods", name, manifests.make_assignment(volume.workspace_id))

    async def volumes(self) -> list[Volume]:
        return await list_claims(self._api)

    async def stop(self, sandbox_id: str) -> None:
        await self._delete(sandbox_id, "pods", "secrets")
        await self._wait_until_gone(sandbox_id)

    async def destroy(self, sandbox_id: str) -> None:
        await self._delete(sandbox_id, "pods", "secrets", "persistentvolumeclaims")
        # A pod on a lost node lingers. The cluster finishes all three deletions without us.
        with contextlib.suppress(TimeoutError):
            await self._wait_until_gone(sandbox_id)

    async def dial(self, sandbox_id: str, service: Service) -> Channel:
        if not (address := self._watch.address(sandbox_id)):
            return await self._connect(sandbox_id, service, await self._locate(sandbox_id))
        try:
            return await self._connect(sandbox_id, service, address)
        except OSError:
            self._watch.doubt(sandbox_id)
            with contextlib.suppress(ApiError):
                if (moved := await self._locate(sandbox_id)) != address:
                    return await self._connect(sandbox_id, service, moved)
            raise

    async def _connect(self, sandbox_id: str, service: Service, address: str) -> Channel:
        # TLS checks the name, so this fails if the address now belongs to another pod.
        context, name = self._contexts[service], server_name(sandbox_id)
        async with asyncio.timeout(_DIAL_SECONDS):
            return Channel(
                *await asyncio.open_connection(
                    address, CHANNEL_PORT, ssl=context, server_hostname=name
                )
            )

    async def _locate(self, sandbox_id: str) -> str:
        pod = await self._api.find("pods", object_name(sandbox_id))
        if not pod or statuses.read_pod(pod).state is not State.RUNNING:
            raise ConnectionRefusedError("its pod is not running")
        return str(pod["status"]["podIP"])

    async def _read(self, name: str) -> Observation:
        if not (pod := await self._api.find("pods", name)):
            return Observation(State.STOPPED if await self._find_claim(name) else State.GONE)
        seen = statuses.read_pod(pod)
        age = datetime.now(UTC) - datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
        if pod["status"]["phase"] != "Pending" or seen.state is not State.STARTING:
            return seen
        if age < _ORDINARY_START:
            return seen
        if not (claim := await self._find_claim(name)):
            return Observation(State.GONE)
        events = await self._api.search("events", fieldSelector=f"involvedObject.name={name}")
        reason = statuses.explain_wait(pod, claim, events["items"])
        return Observation(State.STARTING, reason, seen.instance)

    async def _find_claim(self, name: str) -> Manifest | None:
        claim = await self._api.find("persistentvolumeclaims", name)
        return claim if claim and "deletionTimestamp" not in claim["metadata"] else None

    async def _create(self, kind: Kind, manifest: Manifest, what: str) -> None:
        pauses = list(_REFUSAL_PAUSES)
        while True:
            try:
                return await self._api.ensure(kind, manifest)
            except ApiError as error:
                if error.code not in _REFUSALS:
                    raise
                if not pauses:
                    said = statuses.explain_refusal(what, str(error))
                    if what == "volume" and (lacking := lacking_bytes(str(error))) is not None:
                        raise NoRoomForVolumeError(said, lacking) from None
                    raise RuntimeFailedError(said) from None
            await asyncio.sleep(pauses.pop(0))

    async def _delete(self, sandbox_id: str, *kinds: Kind) -> None:
        for kind in kinds:
            await self._api.delete(kind, object_name(sandbox_id))

    async def _wait_until_gone(self, sandbox_id: str) -> None:
        """A pod is never deleted by force: only its node can say that its programs have ended."""
        async with asyncio.timeout(_STOP_SECONDS):
            while True:
                changed = self._changes.setdefault(sandbox_id, asyncio.Event())
                self._watch.doubt(sandbox_id)
                if not await self._api.find("pods", object_name(sandbox_id)):
                    return
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_RECHECK_SECONDS):
                        await changed.wait()


async def _addresses(host: str) -> set[str]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError as error:
        raise SetupError(
            f"{host} must be closed to workspaces, but does not resolve ({error}); "
            "check the cluster's DNS"
        ) from None
    return {str(address[0]) for *_, address in found}
