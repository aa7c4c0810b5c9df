"""The worker's process, started by the keeper: `python -m onggi_worker LISTENER_FD LINK_FD`."""

import asyncio
import functools
import os
import signal
import socket
import sys

import uvloop

from onggi_common.channel.calls import Handler, answer
from onggi_worker import probe, secrets
from onggi_worker.activity.watch import with_activity
from onggi_worker.git import authors, clone
from onggi_worker.rootfs.calls import image_handlers
from onggi_worker.runs.calls import run_handlers
from onggi_worker.sessions.calls import session_handlers
from onggi_worker.sessions.registry import Registry
from onggi_worker.snapshots.calls import snapshot_handlers
from onggi_worker.ssh import host_key
from onggi_worker.stock import history
from onggi_worker.system import run_folders
from onggi_worker.system.spawn import start_module
from onggi_worker.tools.calls import tool_handlers
from onggi_worker.trees import unflushed


async def serve(listener: socket.socket, link: socket.socket) -> None:
    registry = Registry(link)
    handlers: dict[str, Handler] = {
        "probe": probe.probe,
        "broker": secrets.broker,
        "clone": clone.clone,
        "git_identity": authors.set_identity,
        "guest_identity": authors.set_identity,
        "store_history": history.store_history,
        "host_key": host_key.keep,
        **session_handlers(registry),
        **tool_handlers(),
        **image_handlers(),
        **run_handlers(),
        **snapshot_handlers(link),
    }
    # From Python 3.13, `start_unix_server` looks up the socket's path, which is outside the
    # sandbox. We keep the server in a variable, since uvloop closes one that is garbage-collected.
    answering = functools.partial(answer, with_activity(handlers, link))
    _server = await asyncio.start_server(answering, sock=listener)
    await registry.keeper_gone.wait()


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    listener, link = (socket.socket(fileno=int(each)) for each in sys.argv[1:])
    for inherited in (listener, link):
        inherited.set_inheritable(False)
    run_folders.make()
    # Repair files that a power cut may have damaged. A workspace is ready only once this process
    # answers, so no program sees the damage.
    if unflushed.marks():
        os.waitpid(start_module("onggi_worker.trees.mending"), 0)
    uvloop.run(serve(listener, link))


if __name__ == "__main__":
    main()
