"""The checks that `onggi doctor` runs on a host of sandboxes. One of them starts a real sandbox."""

import asyncio
import contextlib
import functools
import secrets
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from onggi_common.channel.calls import CallError
from onggi_common.channel.framing import Message
from onggi_common.home.files import holding
from onggi_common.sandbox import SYSTEM_PATH
from onggi_common.system.libraries import find_libraries
from onggi_controller.runtimes.interface import RuntimeFailedError, SandboxShape, Service
from onggi_controller.runtimes.local import host, mise_download
from onggi_controller.runtimes.local.removal import remove_tree
from onggi_controller.runtimes.local.runtime import LocalRuntime

_TRIAL = "trial"
_SHAPE = SandboxShape(cpu_millicores=1000, memory_bytes=2**29, disk_bytes=2**30)
_TRIAL_SECONDS = 60
_MISE_SECONDS = 120
_LIMITS = {"memory": "memory limit", "cpu": "CPU weight", "pids": "process limit"}


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str


def _judge(name: str, problem: str | None, otherwise: str) -> Check:
    return Check(name, "failed", problem) if problem else Check(name, "ok", otherwise)


def run_checks(state: Path, disk_reserve_bytes: int) -> list[Check]:
    free = f"{shutil.disk_usage(state).free / 2**30:.1f} GiB"
    checks = [
        _judge("free disk", host.low_disk(state, disk_reserve_bytes), free),
        _judge("sandbox tools", host.missing_tools(), "bwrap, ip, nft and unshare are installed"),
    ]
    mise = _mise_check(state, has_room=checks[0].status == "ok")
    if checks[-1].status == "ok":
        checks.append(_judge("user namespaces", host.blocked_namespaces(), "allowed"))
    if checks[-1].status == "ok":
        checks += _trial_checks(state, disk_reserve_bytes)
    return [*checks, mise, *_optional_checks()]


def _optional_checks() -> list[Check]:
    """What only some workspaces need."""
    has_libatomic = find_libraries("libatomic.so.1")
    found = {
        "libatomic": (has_libatomic, "Node.js, and so most agents, cannot start", "libatomic1"),
        "skopeo": (shutil.which("skopeo", path=SYSTEM_PATH), "no image can be fetched", "skopeo"),
    }
    return [
        Check(name, "ok", "installed")
        if present
        else Check(name, "warning", f"{outcome}. Install it, as in `sudo apt install {package}`.")
        for name, (present, outcome, package) in found.items()
    ]


def _mise_check(state: Path, has_room: bool) -> Check:
    """Downloads mise if it is missing, since nothing else shows that a workspace would get it."""
    problem: str | None = "The disk has no room for mise."
    if has_room and not mise_download.find(state):
        problem = mise_download.Download(state).wait(_MISE_SECONDS)
    if path := mise_download.find(state):
        return Check("mise", "ok", str(path))
    outcome = "`dependencies` and agents cannot be installed"
    return Check("mise", "warning", f"{outcome}. {problem} {mise_download.ADVICE}")


def _authorities_check(count: int) -> Check:
    if count:
        return Check("certificates", "ok", f"sandboxes trust this machine's {count} authorities")
    advice = "install the package ca-certificates, and keep its bundle below /etc"
    return Check("certificates", "failed", f"sandboxes trust no public authority: {advice}")


def _disk_check(reserve_bytes: int) -> Check:
    outcome = "a workspace can fill the disk that it is on, as ONGGI_DISK_RESERVE is 0"
    if reserve_bytes:
        reserve = f"{reserve_bytes / 2**30:.1f} GiB"
        outcome = f"a workspace is stopped only if it keeps growing with less than {reserve} free"
    return Check("disk size", "warning", f"not enforced: {outcome}")


def _trial_checks(state: Path, disk_reserve_bytes: int) -> list[Check]:
    try:
        with holding(state / "trial.lock"):
            (state / _TRIAL).mkdir(mode=0o700, exist_ok=True)
            _share_mise(state)
            enforced, authorities = asyncio.run(_try_a_sandbox(state / _TRIAL))
    except (RuntimeFailedError, OSError) as error:
        return [Check("trial sandbox", "failed", str(error))]
    unenforced = "not enforced: it needs root, or a cgroup that systemd delegates to this user"
    return [
        Check("trial sandbox", "ok", "it started, and its traffic ended at the egress proxy"),
        _authorities_check(authorities),
        *(
            Check(name, "ok", "enforced") if key in enforced else Check(name, "warning", unenforced)
            for key, name in _LIMITS.items()
        ),
        _disk_check(disk_reserve_bytes),
    ]


def _share_mise(state: Path) -> None:
    """The trial has a state directory of its own, and would otherwise download mise again."""
    with contextlib.suppress(FileExistsError):
        (state / _TRIAL / mise_download.FOLDER).symlink_to(f"../{mise_download.FOLDER}")


async def _try_a_sandbox(state: Path) -> tuple[list[str], int]:
    """Gives the limits that it was under, and how many public authorities it trusted."""
    runtime = LocalRuntime(state, disk_reserve_bytes=0)
    ended = asyncio.Event()
    await runtime.open(lambda _: ended.set())
    try:
        await runtime.destroy(_TRIAL)  # A check that was killed may have left one.
        await runtime.create_volume(_TRIAL, _SHAPE)
        ended.clear()
        await runtime.start(_TRIAL, _SHAPE)
        try:
            await asyncio.wait_for(_prove_fence(runtime), _TRIAL_SECONDS)
            nothing = {"certificates": "", "variables": {}, "gitLogins": []}
            trust = await asyncio.wait_for(
                _call(runtime, "worker", "broker", nothing), _TRIAL_SECONDS
            )
        except (OSError, CallError) as error:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), 1)
            reason = runtime.folder(_TRIAL).log_tail() or str(error) or "It did not answer."
            raise RuntimeFailedError(reason) from error
        return list(runtime.folder(_TRIAL).read("launched")["enforced"]), trust["publicAuthorities"]
    finally:
        await runtime.destroy(_TRIAL)
        await runtime.close()
        remove_tree(state)


async def _call(runtime: LocalRuntime, service: Service, name: str, arguments: Message) -> Message:
    with contextlib.closing(await runtime.dial(_TRIAL, service)) as channel:
        return await channel.call(name, arguments)


async def _prove_fence(runtime: LocalRuntime) -> None:
    call = functools.partial(_call, runtime)
    nonce = {"nonce": secrets.token_hex(16)}
    # Wait for the sidekick first, so that its start does not count against the probe's time limit.
    await call("sidekick", "proof", nonce)
    await call("worker", "probe", {"address": "198.18.0.1", "port": 1} | nonce)
    if not (await call("sidekick", "proof", nonce))["seen"]:
        raise RuntimeFailedError("A connection from the sandbox did not end at the egress proxy.")
