"""One SSH session: relays between its channel and a child until either is done."""

import asyncio
import contextlib
import signal
from typing import cast

import asyncssh

from onggi_common.sandbox import GUEST_VARIABLE
from onggi_worker.activity import marks
from onggi_worker.ssh.children import Child
from onggi_worker.ssh.descriptors import Descriptor
from onggi_worker.ssh.flush import flush_after

Reader = asyncssh.SSHReader[bytes]
Writer = asyncssh.SSHWriter[bytes]

# This many reads empty a terminal, yet end even if a background job keeps writing.
_LAST_READS = 256
# We hold the tasks ourselves, because a connection cancels its own tasks when it closes.
_sessions: set[asyncio.Task[None]] = set()


def run_session(stdin: Reader, stdout: Writer, stderr: Writer) -> None:
    session = asyncio.create_task(_run(stdin, stdout, stderr))
    _sessions.add(session)
    session.add_done_callback(_sessions.remove)


async def _run(stdin: Reader, stdout: Writer, stderr: Writer) -> None:
    channel = cast(asyncssh.SSHServerChannel[bytes], stdin.channel)
    marks.SSH.note()
    try:
        if channel.get_subsystem():
            raise ValueError("sftp is the only subsystem")
        guest = bytes.fromhex(channel.get_environment().get(GUEST_VARIABLE, "")).decode()
        child = Child(
            channel.get_command(), channel.get_terminal_type(), channel.get_terminal_size(), guest
        )
    except (OSError, ValueError, RuntimeError) as error:
        with contextlib.suppress(BrokenPipeError):
            stderr.write(f"onggi: cannot start the command: {error}\n".encode())
        channel.exit(126)
        return

    feeding = asyncio.create_task(_feed(stdin, child))
    relays = [
        asyncio.create_task(_relay(*ends))
        for ends in zip(child.outputs, (stdout, stderr), strict=False)
    ]
    # Like sshd, we read pipes to their end, but finish with a terminal as soon as its shell exits.
    finished = asyncio.create_task(_finish(child, [] if child.on_terminal else relays))
    closed = asyncio.create_task(channel.wait_closed())
    await asyncio.wait([finished, closed], return_when=asyncio.FIRST_COMPLETED)
    tasks = [feeding, *relays, finished, closed]
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    flush_after(channel.get_command())

    with contextlib.closing(child):
        if not channel.is_closing():
            for _ in range(_LAST_READS):
                if not (data := child.outputs[0].read_now()):
                    break
                stdout.write(data)
            channel.write_eof()
            channel.exit(child.status)
        elif not child.on_terminal:  # Closing a terminal already sends SIGHUP.
            await child.interrupt()


async def _finish(child: Child, relays: list[asyncio.Task[None]]) -> None:
    await child.ended.wait()
    await asyncio.gather(*relays)


async def _relay(source: Descriptor, writer: Writer) -> None:
    while True:
        await source.readable()
        data = source.read_now()
        if data == b"":
            return
        if data:
            writer.write(data)
            await writer.drain()


async def _feed(stdin: Reader, child: Child) -> None:
    while True:
        try:
            data = await stdin.read(1 << 20)
        except asyncssh.TerminalSizeChanged as size:
            child.resize(size.width, size.height)
        except asyncssh.SignalReceived as request:
            if number := signal.Signals.__members__.get(f"SIG{request.signal}"):
                child.send_signal(number)
        except asyncssh.BreakReceived:
            pass
        else:
            if not data:
                break
            (marks.TYPING if child.on_terminal else marks.SSH).note()
            with contextlib.suppress(BrokenPipeError):
                await child.input.write(data)
    # Input cut off by a lost connection must not look complete.
    if not child.on_terminal and not stdin.channel.is_closing():
        child.input.close()
