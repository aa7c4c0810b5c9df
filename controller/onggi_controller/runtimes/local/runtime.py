"""Implements `Runtime` with a folder and a supervisor process for each sandbox."""

import asyncio
import contextlib
import errno
import json
import logging
import os
import re
import secrets
import weakref
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path

from onggi_common.channel.calls import Channel
from onggi_common.channel.framing import Message
from onggi_common.channel.socket_paths import short_address
from onggi_common.home.paths import LOCAL_PORT_RECORD
from onggi_controller import disk_reserve
from onggi_controller.runtimes.interface import (
    Observation,
    RuntimeFailedError,
    SandboxShape,
    Service,
    State,
    Volume,
)
from onggi_controller.runtimes.local import accounts, host
from onggi_controller.runtimes.local.bundles import CodeBundle
from onggi_controller.runtimes.local.disk import DiskGauge
from onggi_controller.runtimes.local.folder import Folder
from onggi_controller.runtimes.local.removal import remove_tree
from onggi_controller.runtimes.local.supervisor import spawn
from onggi_controller.runtimes.local.systems import Images
from onggi_controller.runtimes.local.volumes import list_volumes, mark_volume

_STOP_SECONDS = 6
_SET_ASIDE_SECONDS = 60
_FILLED = (
    "It kept writing while the server's disk was nearly full. Its files are kept: "
    "open it to remove some, or pull your work and delete it."
)

log = logging.getLogger(__name__)


def _salvage(bundles: Path) -> Path | None:
    """Deletes an unfinished bundle to free its space, and returns the newest complete one."""
    remove_tree(bundles / "draft")
    return max(bundles.glob("*"), key=lambda each: each.stat().st_mtime, default=None)


class LocalRuntime:
    def __init__(self, state: Path, disk_reserve_bytes: int) -> None:
        self._state = state.absolute()
        self._workspaces = self._state / "workspaces"
        self._trash = self._state / "trash"
        self._images = Images(self._state / "images")
        self._disk_reserve_bytes = disk_reserve_bytes
        self._gauge = DiskGauge(self._state, disk_reserve_bytes)
        self._on_change: Callable[[str], None] = lambda _: None
        self._watches: dict[str, tuple[int, asyncio.Event]] = {}
        self._turns = weakref.WeakValueDictionary[str, asyncio.Lock]()
        self._bundle: CodeBundle | None = None
        self._bundling = asyncio.Lock()
        self._sweeping: asyncio.Task[None] | None = None
        self._saving: asyncio.Task[None] | None = None
        self._namespaces_work = False

    async def open(self, on_change: Callable[[str], None]) -> None:
        self._on_change = on_change
        for directory in (self._workspaces, self._trash):
            directory.mkdir(mode=0o700, exist_ok=True)
        for fifo in self._workspaces.glob("*/alive"):
            if self._watch(fifo.parent.name, Folder(fifo.parent)):
                on_change(fifo.parent.name)
        self._sweeping = asyncio.create_task(self._sweep(list(self._trash.iterdir())))
        self._saving = asyncio.create_task(self._keep_spare_room())

    async def close(self) -> None:
        for sandbox_id in list(self._watches):
            self._unwatch(sandbox_id)
        for task in filter(None, (self._sweeping, self._saving)):
            task.cancel()
        if self._bundle:
            self._bundle.close()
            self._bundle = None

    async def refusal(self) -> str | None:
        if problem := host.low_disk(self._state, self._disk_reserve_bytes) or host.missing_tools():
            return problem
        if not self._namespaces_work:
            problem = await asyncio.to_thread(host.blocked_namespaces)
            self._namespaces_work = problem is None
        return problem

    def lacks_disk(self) -> bool:
        return self._gauge.is_low()

    def edition(self) -> str:
        return version("onggi")

    def closed(self) -> Message:
        """Closes the port of `onggi env`, which also leads to this controller."""
        try:
            return {
                "localPorts": [json.loads((self._state / LOCAL_PORT_RECORD).read_bytes())["port"]]
            }
        except (FileNotFoundError, ValueError):
            return {}

    async def observe(self, sandbox_id: str) -> Observation:
        folder = self.folder(sandbox_id)
        try:
            run = folder.read("run") or folder.read("filled")
            if self._watch(sandbox_id, folder):
                return Observation(State.RUNNING, instance=run.get("instance", ""))
            if not folder.exists():
                return Observation(State.GONE)
            if not run:
                return Observation(State.STOPPED)
            if folder.read("filled"):
                return Observation(State.STOPPED, _FILLED, run["instance"], rebooted=True)
            rebooted = run["boot"] != host.boot_id()
            reason = "The machine restarted." if rebooted else folder.log_tail()
        except (OSError, ValueError) as error:
            return Observation(State.UNKNOWN, f"Its state cannot be read: {error}")
        return Observation(State.STOPPED, reason or "It was killed.", run["instance"], rebooted)

    async def create_volume(self, sandbox_id: str, shape: SandboxShape) -> None:
        folder = self.folder(sandbox_id)

        def create() -> None:
            if not folder.exists():
                folder.create(accounts.choose_uid(taken=set(self._uids())))

        async with self._turn(sandbox_id):
            try:
                await asyncio.to_thread(create)
            except OSError as error:
                raise RuntimeFailedError(f"Its folder cannot be made: {error}") from error

    async def start(self, sandbox_id: str, shape: SandboxShape, *, bare: bool = False) -> None:
        folder = self.folder(sandbox_id)
        async with self._turn(sandbox_id):
            if self._watch(sandbox_id, folder):
                return
            if not folder.exists():
                raise RuntimeFailedError("Its files are gone. Delete it and make a new one.")
            try:
                await self._remove_cgroups(folder)
                bundle = await self._prepare()
                disk_reserve.make_room(self._state)
                # This blocks the loop for a few milliseconds, so that nobody observes half a start.
                spawn(folder, shape, bundle, self._state, self._disk_reserve_bytes, bare=bare)
            except OSError as error:
                raise RuntimeFailedError(f"Its sandbox cannot be started: {error}") from error
            if not self._watch(sandbox_id, folder):
                self._on_change(sandbox_id)

    def has_image(self, key: str) -> bool:
        return self._images.has(key)

    async def adopt_system(self, sandbox_id: str, folders: list[str], key: str = "") -> None:
        async with self._turn(sandbox_id):
            try:
                await asyncio.to_thread(self._images.adopt, self.folder(sandbox_id), key)
            except OSError as error:
                raise RuntimeFailedError(f"Its system cannot be kept: {error}") from error

    async def assign(self, volume: Volume) -> None:
        disk_reserve.make_room(self._state)
        await asyncio.to_thread(mark_volume, self.folder(volume.sandbox_id), volume)

    async def volumes(self) -> list[Volume]:
        return await asyncio.to_thread(list_volumes, self._workspaces)

    async def stop(self, sandbox_id: str) -> None:
        async with self._turn(sandbox_id):
            await self._stop(sandbox_id)

    async def destroy(self, sandbox_id: str) -> None:
        async with self._turn(sandbox_id):
            await self._stop(sandbox_id)
            disk_reserve.make_room(self._state)
            # The folder is moved first, so that a crash leaves no partial volume that could start.
            with contextlib.suppress(FileNotFoundError):
                name = f"{sandbox_id}.{secrets.token_hex(4)}"
                self.folder(sandbox_id).path.rename(self._trash / name)
            for path in list(self._trash.glob(f"{sandbox_id}.*")):
                await asyncio.to_thread(remove_tree, path)
        await self._set_aside()

    async def dial(self, sandbox_id: str, service: Service) -> Channel:
        with short_address(self.folder(sandbox_id).path / f"{service}.sock") as address:
            return Channel(*await asyncio.open_unix_connection(address))

    def folder(self, sandbox_id: str) -> Folder:
        if not re.fullmatch(r"[\w-]+", sandbox_id):
            raise RuntimeFailedError(f"{sandbox_id!r} is not a workspace's id.")
        return Folder(self._workspaces / sandbox_id)

    def _uids(self) -> Iterator[int]:
        for home in self._workspaces.glob("*/home"):
            with contextlib.suppress(FileNotFoundError):  # it is being destroyed
                yield home.stat().st_uid

    def _turn(self, sandbox_id: str) -> asyncio.Lock:
        return self._turns.setdefault(sandbox_id, asyncio.Lock())

    async def _prepare(self) -> Path:
        async with self._bundling:
            if self._bundle is None:
                await asyncio.to_thread(host.scope_command)
                bundles = self._state / "bundles"
                try:
                    self._bundle = await asyncio.to_thread(CodeBundle, bundles)
                except OSError as error:
                    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
                    if not (full and (earlier := await asyncio.to_thread(_salvage, bundles))):
                        raise
                    log.warning("the disk is full, so a sandbox starts on the previous version")
                    return earlier
            else:
                await asyncio.to_thread(self._bundle.provide_mise)
            return self._bundle.path

    def _watch(self, sandbox_id: str, folder: Folder) -> asyncio.Event | None:
        """Returns an event for the sandbox's end, or None if it is not running."""
        if sandbox_id in self._watches:
            if folder.running():
                return self._watches[sandbox_id][1]
            self._ended(sandbox_id)
        if (descriptor := folder.watch()) is None:
            return None
        self._watches[sandbox_id] = descriptor, (ended := asyncio.Event())
        asyncio.get_running_loop().add_reader(descriptor, self._ended, sandbox_id)
        return ended

    def _unwatch(self, sandbox_id: str) -> asyncio.Event:
        descriptor, ended = self._watches.pop(sandbox_id)
        asyncio.get_running_loop().remove_reader(descriptor)
        os.close(descriptor)
        return ended

    def _ended(self, sandbox_id: str) -> None:
        self._unwatch(sandbox_id).set()
        with contextlib.suppress(OSError):  # the next start or stop waits for them
            self.folder(sandbox_id).remove_cgroups()
        self._on_change(sandbox_id)

    async def _stop(self, sandbox_id: str) -> None:
        folder = self.folder(sandbox_id)
        if ended := self._watch(sandbox_id, folder):
            folder.ask_to_stop()
            try:
                await asyncio.wait_for(ended.wait(), _STOP_SECONDS)
            except TimeoutError:
                folder.kill()
                await asyncio.wait_for(ended.wait(), _STOP_SECONDS)
        folder.forget("run")
        folder.forget("filled")
        await self._remove_cgroups(folder)
        folder.remove_if_half_made()

    async def _remove_cgroups(self, folder: Folder) -> None:
        for _ in range(_STOP_SECONDS * 20):
            try:
                return folder.remove_cgroups()
            except OSError as error:
                if error.errno != errno.EBUSY:
                    break
            await asyncio.sleep(0.05)
        log.warning("the cgroups of %s could not be removed", folder.path.name)
        folder.forget("launched")
        return None

    async def _set_aside(self) -> None:
        if self._disk_reserve_bytes:
            await asyncio.to_thread(disk_reserve.set_aside, self._state)

    async def _keep_spare_room(self) -> None:
        while True:
            await self._set_aside()
            try:
                await asyncio.to_thread(
                    self._images.prune, self._workspaces, short_of_disk=self.lacks_disk()
                )
            except OSError as error:
                log.warning("an unused image could not be removed: %s", error)
            await asyncio.sleep(_SET_ASIDE_SECONDS)

    async def _sweep(self, leftovers: list[Path]) -> None:
        for path in leftovers:
            try:
                await asyncio.to_thread(remove_tree, path)
            except OSError as error:
                log.warning("a deleted workspace's files could not be removed: %s", error)
