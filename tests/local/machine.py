"""Drives a real local runtime with no controller, and looks at the host's side of it."""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

import asyncssh

import onggi_controller
from onggi_common.channel.socket_paths import short_address
from onggi_controller.runtimes.interface import SandboxShape
from onggi_controller.runtimes.local import LocalRuntime

SHAPE = SandboxShape(cpu_millicores=500, memory_bytes=256 * 2**20, disk_bytes=2**30)
ORDINARY_UID = 54321

_START = f"""
import asyncio, os, pathlib, sys
from onggi_controller.runtimes.interface import SandboxShape
from onggi_controller.runtimes.local import LocalRuntime

async def start(state, workspace):
    runtime = LocalRuntime(pathlib.Path(state), 0)
    await runtime.open(print)
    assert await runtime.refusal() is None
    await runtime.create_volume(workspace, {SHAPE})
    await runtime.start(workspace, {SHAPE})
    os.kill(os.getpid(), 9)

os.umask(0o077)
asyncio.run(start(*sys.argv[1:]))
"""


def as_ordinary_user(directory):
    """A prefix that runs a command as a user who owns `directory` and can read our code."""
    os.chown(directory, ORDINARY_UID, ORDINARY_UID)
    checkout = Path(onggi_controller.__file__).parents[2]
    wanted = sorted({Path(each) for each in (sys.base_prefix, sys.prefix, checkout, directory)})
    closed = {up for each in wanted for up in each.parents if not up.stat().st_mode & 0o001}
    view = ["bwrap", "--dev-bind", "/", "/"]
    for path in sorted({*closed, *wanted}):
        view += ["--tmpfs", path] if path in closed else ["--dir", path, "--bind", path, path]
    ids = [f"--reuid={ORDINARY_UID}", f"--regid={ORDINARY_UID}", "--clear-groups"]
    return [*view, "--cap-add", "ALL", "setpriv", *ids, "--inh-caps=-all"]


def processes(folder):
    """The command line of each of a sandbox's processes, by pid."""
    found, pending = {}, [folder.read("launched")["pid"]]
    while pending:
        pid = pending.pop()
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found[pid] = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
            pending += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    return found


def pid_of(folder, module):
    return next(
        (pid for pid, argv in processes(folder).items() if argv[2:4] == ["-m", module]), None
    )


class Machine:
    def __init__(self, state, network, disk_reserve_bytes=0):
        self.state = state
        self.network = network
        self.changes = []
        self.runtime = LocalRuntime(state, disk_reserve_bytes)
        self._runner = asyncio.Runner()
        self.run(self.runtime.open(self.changes.append))

    def run(self, coroutine):
        with self.network.entered():
            return self._runner.run(coroutine)

    def start(self, workspace, shape=SHAPE):
        self.run(self.runtime.create_volume(workspace, shape))
        self.run(self.runtime.start(workspace, shape))
        self.call(workspace, "worker", "sessions")

    def start_from_killed_controller(self, workspace, prefix=()):
        """Start it from another process, which has a secret in its environment and then dies."""
        done = subprocess.run(
            self.network.command([*prefix, sys.executable, "-c", _START, self.state, workspace]),
            env={"PATH": os.environ["PATH"], "HOST_SECRET": "hunter2"},
            capture_output=True,
            text=True,
        )
        assert done.returncode in (-9, 137), done.stderr
        self.call(workspace, "worker", "sessions")

    def observe(self, workspace):
        return self.run(self.runtime.observe(workspace))

    def wait_for_change(self, workspace):
        async def wait():
            for _ in range(6000):
                if workspace in self.changes:
                    return self.changes.remove(workspace)
                await asyncio.sleep(0.01)
            raise AssertionError("no change was reported")

        self.run(wait())

    def call(self, workspace, service, operation, **arguments):
        async def call():
            with contextlib.closing(await self.runtime.dial(workspace, service)) as channel:
                return await channel.call(operation, arguments)

        return self.run(call())

    def unpack_image(self, workspace, archive):
        async def send():
            with contextlib.closing(await self.runtime.dial(workspace, "worker")) as channel:
                await channel.call("unpack_image", {"maxBytes": 2**30})
                while chunk := file.read(2**20):
                    await channel.send(chunk)
                await channel.send(b"")
                return await channel.result()

        with archive.open("rb") as file:
            return self.run(send())

    def sh(self, workspace, script, status=0):
        """Run a script in the sandbox, and give all of its output."""

        async def run():
            connection = socket.socket(socket.AF_UNIX)
            with short_address(self.folder(workspace) / "ssh.sock") as address:
                connection.connect(address)
            options = {"known_hosts": None, "client_keys": None, "config": None}
            async with asyncssh.connect(sock=connection, username="sandbox", **options) as ssh:
                # One pipe, since SSH keeps no order between two.
                return await ssh.run(f"exec 2>&1\n{script}", stderr=asyncssh.STDOUT)

        done = self.run(run())
        assert status in (None, done.returncode), f"exit {done.returncode}: {done.stdout}"
        return done.stdout

    def python(self, workspace, program, status=0):
        return self.sh(workspace, f"/opt/onggi/bin/python - <<'EOF'\n{program}\nEOF", status)

    def folder(self, workspace):
        return self.runtime.folder(workspace).path

    def launched(self, workspace):
        return self.runtime.folder(workspace).read("launched")

    def processes(self, workspace):
        return processes(self.runtime.folder(workspace))

    def pid_of(self, workspace, module):
        return pid_of(self.runtime.folder(workspace), module)

    def close(self):
        for folder in list((self.state / "workspaces").iterdir()):
            self.run(self.runtime.destroy(folder.name))
        self.run(self.runtime.close())
        self._runner.close()


def alive(pid):
    try:
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    except (FileNotFoundError, ProcessLookupError):
        return False
