"""Runs the bridge as a process: its stdio, its threads and its exit.

The bridge's event loop runs on a thread of its own. Transfers run on the main thread, where SIGTERM
interrupts them and they clean up as after Ctrl+C.
"""

import asyncio
import concurrent.futures
import contextlib
import os
import queue
import signal
import threading
from collections.abc import Awaitable, Callable
from typing import Any, BinaryIO, TypeVar

from onggi.acp.bridge import Bridge, OpenProject
from onggi.acp.interrupts import interrupt_once
from onggi.acp.messages import MAX_LINE_BYTES, Json, encode
from onggi.acp.project import Options, Project
from onggi.connection.access import Access

_Result = TypeVar("_Result")


def serve(options: Options) -> None:
    """Returns when stdin closes or a signal comes."""
    incoming, outgoing = _claim_stdio()
    project, loop = Project(options), asyncio.new_event_loop()
    calls = _MainThreadProject(project)

    def emit(message: Json) -> None:
        try:
            rest = memoryview(encode(message))
            while rest:
                rest = rest[os.write(outgoing, rest) :]
        except OSError:
            _terminate()

    bridge = Bridge(calls, emit, yolo=options.yolo)
    try:
        interrupt_once()  # A caller may both close stdin and send a signal.
        threading.Thread(target=loop.run_forever, daemon=True).start()
        threading.Thread(target=_read, args=(incoming, bridge, loop), daemon=True).start()
        calls.work()
    except KeyboardInterrupt:
        # Unanswered requests end with the process, and need no report.
        loop.set_exception_handler(lambda *_: None)
        project.close()


class _MainThreadProject:
    """Makes the project's blocking calls on the thread that runs `work`."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._queue: queue.Queue[tuple[Callable[[], Any], concurrent.futures.Future[Any]]]
        self._queue = queue.Queue()

    def open(self, cwd: str) -> Awaitable[OpenProject]:
        return self._submit(lambda: self._project.open(cwd))

    def refresh(self) -> Awaitable[None]:
        return self._submit(self._project.refresh)

    def locate_session(self, restart: bool) -> Awaitable[tuple[Access, str]]:
        return self._submit(lambda: self._project.locate_session(restart))

    def work(self) -> None:
        while True:
            # A signal that the kernel gave to another thread is noticed only between waits.
            with contextlib.suppress(queue.Empty):
                call, outcome = self._queue.get(timeout=0.5)
                try:
                    outcome.set_result(call())
                except Exception as error:
                    outcome.set_exception(error)

    def _submit(self, call: Callable[[], _Result]) -> Awaitable[_Result]:
        outcome: concurrent.futures.Future[_Result] = concurrent.futures.Future()
        self._queue.put((call, outcome))
        return asyncio.wrap_future(outcome)


def _claim_stdio() -> tuple[BinaryIO, int]:
    """Moves the protocol to private descriptors, out of reach of prints and child processes."""
    incoming, outgoing = os.dup(0), os.dup(1)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return os.fdopen(incoming, "rb"), outgoing


def _read(incoming: BinaryIO, bridge: Bridge, loop: asyncio.AbstractEventLoop) -> None:
    running = set()  # The loop holds its tasks only weakly.
    try:
        while line := incoming.readline(MAX_LINE_BYTES + 1):
            tail = line
            while tail and not tail.endswith(b"\n"):
                tail = incoming.readline(2**16)
            if line.strip():
                task = asyncio.run_coroutine_threadsafe(bridge.from_editor(line), loop)
                running.add(task)
                task.add_done_callback(running.discard)
    finally:
        _terminate()


def _terminate() -> None:
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
