"""Starts a sidekick, on either runtime. The runtimes differ only in how its calls arrive."""

import asyncio
import functools
import logging
import resource
import socket
from collections.abc import Callable, Coroutine
from pathlib import Path

from onggi_common.channel.calls import answer
from onggi_sidekick.capture.egress_log import EgressLog
from onggi_sidekick.capture.server import Capture
from onggi_sidekick.control.calls import control_handlers
from onggi_sidekick.control.question_calls import question_handlers
from onggi_sidekick.policy.stored import StoredPolicy
from onggi_sidekick.policy.synthetic_addresses import SyntheticAddresses


def prepare_process() -> None:
    logging.basicConfig(format="sidekick: %(message)s")
    # Each connection takes two descriptors, and the usual soft limit is 1024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would write secrets to disk.


def start_capturing(
    state: Path, memory: Path, captures: list[socket.socket]
) -> Callable[[asyncio.StreamReader, asyncio.StreamWriter], Coroutine[None, None, None]]:
    """Starts serving the capture sockets. Returns the handler for the controller's connections."""
    policy, egress_log = StoredPolicy(memory), EgressLog(state)
    capture = Capture(policy, SyntheticAddresses(state), egress_log)
    for sock in captures:
        capture.serve(sock)
    handlers = control_handlers(policy, capture.nonces, egress_log)
    handlers["activity"] = capture.model_calls.activity
    return functools.partial(answer, handlers | question_handlers(policy, capture.questions))
