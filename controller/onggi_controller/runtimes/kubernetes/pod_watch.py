"""One watch over all sandboxes' pods: it reports changes, and knows which run and where.

It lists, then follows changes from that version. After any break it lists again and reports the
difference, so nothing that happened in between is missed.
"""

import asyncio
import logging
import random
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus

from onggi_controller.runtimes.interface import Observation, State
from onggi_controller.runtimes.kubernetes.api import Api, ApiError
from onggi_controller.runtimes.kubernetes.manifests import SANDBOX_LABEL, SELECTOR, Manifest
from onggi_controller.runtimes.kubernetes.statuses import read_pod

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.2, 10.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Sighting:
    observation: Observation
    address: str | None


class PodWatch:
    def __init__(self, api: Api, on_change: Callable[[str], None]) -> None:
        self._api = api
        self._on_change = on_change
        self._pods: dict[str, _Sighting] = {}
        self._doubted: set[str] = set()
        self._pause = _FIRST_PAUSE_SECONDS
        self.live = False

    def running(self, sandbox_id: str) -> Observation | None:
        """Reports only running pods, since the watch may lag behind what another replica did."""
        seen = self._pods.get(sandbox_id)
        if self.live and seen and sandbox_id not in self._doubted:
            return seen.observation if seen.observation.state is State.RUNNING else None
        return None

    def address(self, sandbox_id: str) -> str | None:
        """The pod's last known address. It is kept during an API outage, as pods keep running."""
        seen = self._pods.get(sandbox_id)
        return seen.address if seen and seen.observation.state is State.RUNNING else None

    def doubt(self, sandbox_id: str) -> None:
        """Stops reporting the pod as running until the next event about it."""
        if sandbox_id in self._pods:
            self._doubted.add(sandbox_id)

    async def run(self) -> None:
        while True:
            try:
                await self._follow(await self._list())
            except ApiError as error:
                if error.code != HTTPStatus.GONE:
                    log.warning("pods cannot be watched: %s", error)
            except Exception:
                log.exception("the watch over pods failed")
            self.live = False
            await asyncio.sleep(self._pause * random.uniform(0.5, 1))
            self._pause = min(self._pause * 2, _LONGEST_PAUSE_SECONDS)

    async def _list(self) -> str:
        listing = await self._api.search("pods", labelSelector=SELECTOR)
        pods = {_sandbox_id(pod): pod for pod in listing["items"]}
        for sandbox_id in self._pods.keys() | pods.keys():
            self._note(sandbox_id, pods.get(sandbox_id))
        self.live = True
        return str(listing["metadata"]["resourceVersion"])

    async def _follow(self, version: str) -> None:
        while True:
            changes = self._api.watch("pods", labelSelector=SELECTOR, resourceVersion=version)
            async for change, pod in changes:
                version = pod["metadata"]["resourceVersion"]
                self._pause = _FIRST_PAUSE_SECONDS
                if change != "BOOKMARK":
                    self._note(_sandbox_id(pod), None if change == "DELETED" else pod)
            await asyncio.sleep(_FIRST_PAUSE_SECONDS)  # a proxy may end every watch at once

    def _note(self, sandbox_id: str, pod: Manifest | None) -> None:
        before = self._pods.pop(sandbox_id, None)
        self._doubted.discard(sandbox_id)
        if pod:
            self._pods[sandbox_id] = _Sighting(read_pod(pod), pod.get("status", {}).get("podIP"))
        if self._pods.get(sandbox_id) != before:
            self._on_change(sandbox_id)


def _sandbox_id(pod: Manifest) -> str:
    return str(pod["metadata"]["labels"][SANDBOX_LABEL])
