"""Starts a workspace's supervisor, detached from the controller, with its sockets listening.

The plan that it is given is described in `onggi_sidekick.supervisor.plan`.
"""

import contextlib
import fcntl
import os
import secrets
import socket
import subprocess
import typing
from pathlib import Path

from onggi_common.channel.socket_paths import short_address
from onggi_common.sandbox import SANDBOX_PYTHON
from onggi_controller.runtimes.interface import RuntimeFailedError, SandboxShape, Service
from onggi_controller.runtimes.local import accounts, host, packaged_etc, view
from onggi_controller.runtimes.local.folder import Folder

PROCESS_LIMIT = 4096


def _listen(path: Path) -> int:
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener, short_address(path) as address:
        listener.bind(address)
        listener.listen(socket.SOMAXCONN)
        return listener.detach()


def _private_folders(state: Path) -> list[Path]:
    home = Path(os.path.expanduser("~"))
    # A system account's home can be a folder such as /usr/sbin.
    return [state, home] if home.is_dir() and home.stat().st_uid == os.geteuid() else [state]


def spawn(
    folder: Folder, shape: SandboxShape, bundle: Path, state: Path, disk_reserve: int, *, bare: bool
) -> None:
    """Does nothing if the workspace is running."""
    uid = folder.uid()
    if (uid is None) != (accounts.choose_uid(taken=set()) is None):
        raise RuntimeFailedError("Another user made this workspace. Run the server as that user.")
    with contextlib.ExitStack() as opened:
        descriptors: dict[str, int] = {}

        def hand_over(name: str, descriptor: int) -> None:
            opened.callback(os.close, descriptor)
            descriptors[name] = descriptor

        hand_over("bundle", os.open(bundle, os.O_RDONLY))
        fcntl.flock(descriptors["bundle"], fcntl.LOCK_SH)  # keeps it from being removed
        hand_over("alive", folder.open_fifo("alive"))
        try:
            fcntl.flock(descriptors["alive"], fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        (folder.path / "stop").unlink(missing_ok=True)
        hand_over("stop", folder.open_fifo("stop"))
        for service in typing.get_args(Service):
            hand_over(service, _listen(folder.path / f"{service}.sock"))
        log = opened.enter_context(folder.log.open("a+b"))
        log.truncate(0)
        folder.home.chmod(0o700)  # the sandbox may have locked itself out
        system: view.SystemUse = "none"
        if folder.system.exists():
            system = "set aside" if bare else "used"
        view.write_etc(folder.path / "etc", system)
        packaged = state / "etc"
        with contextlib.suppress(OSError):  # A full disk must not keep it from starting.
            packaged_etc.refresh(packaged)
        staged = {name: name for name in ("home", "etc", "sidekick")}
        staged |= {"packaged": str(packaged)} if packaged.is_dir() else {}

        instance = secrets.token_hex(8)
        keeper = [SANDBOX_PYTHON, "-m", "onggi_worker.keeper"]
        if scope := host.scope_command():
            # Workspaces compete as scopes, so a weight inside one would not rank them.
            weight = min(max(shape.cpu_millicores // 10, 1), 10000)
            scope = [*scope, f"--property=CPUWeight={weight}"]
        options = view.bwrap_options(_private_folders(state), packaged, system)
        plan = {
            "bundle": str(bundle),
            "staged": staged,
            "system": system,
            "unshare": host.unshare(),
            "uid": uid,
            "bwrap": [host.tool("bwrap"), *options],
            "command": [*keeper, str(descriptors["worker"]), str(descriptors["ssh"])],
            "scratch": shape.scratch_bytes,
            "limits": {
                "memory_bytes": shape.memory_bytes,
                "cpu_millicores": shape.cpu_millicores,
                "processes": PROCESS_LIMIT,
            },
            "disk_reserve_bytes": disk_reserve,
            "cgroup": f"onggi-{instance}",
            "own_scope": bool(scope),
            "descriptors": descriptors,
        }
        folder.forget("filled")
        folder.write("run", {"instance": instance, "boot": host.boot_id(), "plan": plan})
        subprocess.run(
            [
                *(host.tool("setsid"), "--fork", *scope),
                *(host.unshare(), "--mount", "--propagation=slave"),
                *(["--map-root-user"] if uid is None else []),
                *(bundle / "bin/python", "-m", "onggi_sidekick.supervisor.launching"),
            ],
            cwd=folder.path,
            env=host.tool_environment(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=list(descriptors.values()),
        )
