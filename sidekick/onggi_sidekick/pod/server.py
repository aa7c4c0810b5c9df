"""Runs a pod's sidekick. Unlike a local one, it gets its calls through the TLS listener."""

import functools
import socket
from pathlib import Path

import uvloop

from onggi_sidekick.pod.bridge import pass_to
from onggi_sidekick.pod.tls_listener import Service, TlsListener
from onggi_sidekick.startup import prepare_process, start_capturing


def serve(
    state: Path,
    memory: Path,
    credentials: Path,
    channel: socket.socket,
    captures: list[socket.socket],
) -> None:
    async def run() -> None:
        services: dict[str, Service] = {
            "sidekick": start_capturing(state, memory, captures),
            "worker": functools.partial(pass_to, "\0onggi-worker"),
            "ssh": functools.partial(pass_to, "\0onggi-ssh"),
        }
        await TlsListener(credentials, services).serve(channel)

    prepare_process()
    uvloop.run(run())
