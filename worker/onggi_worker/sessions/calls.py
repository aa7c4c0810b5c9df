"""The calls on sessions: list, create, delete, and attach with the stream that follows it."""

import asyncio
import contextlib
import functools
import select

from onggi_common.channel.calls import CallError, Channel, Handler
from onggi_common.channel.framing import Message
from onggi_common.screen.sizes import Size, clamped
from onggi_worker.acp.calls import AcpSessions
from onggi_worker.arguments import (
    directory,
    given_command,
    integer,
    optional_text,
    session_name,
    text,
)
from onggi_worker.git import logins
from onggi_worker.sessions.outbox import Outbox
from onggi_worker.sessions.paced_outbox import PacedOutbox
from onggi_worker.sessions.registry import Registry
from onggi_worker.sessions.restore import revive
from onggi_worker.sessions.session import Session
from onggi_worker.sessions.startup_tabs import startup_handlers, states
from onggi_worker.startup import held
from onggi_worker.stock.commands import terminal_command

MAX_VIEWERS = 32
KEPT_FOR_TYPING = 8  # Without these, teammates who may only watch could shut the owner out.
_HANG_UP_CHECK_SECONDS = 1


def session_handlers(registry: Registry) -> dict[str, Handler]:
    acp = AcpSessions()
    return {
        "sessions": functools.partial(_list, registry, acp),
        "create_session": functools.partial(_create, registry),
        "delete_session": functools.partial(_delete, registry, acp),
        "announce": functools.partial(_announce, registry),
        "save_sessions": functools.partial(_save, registry),
        "revive_sessions": functools.partial(_revive, registry),
        "attach": functools.partial(_attach, registry),
        "create_acp": acp.create,
        "attach_acp": acp.attach,
        **startup_handlers(registry),
    }


async def _list(
    registry: Registry, acp: AcpSessions, _arguments: Message, _channel: Channel
) -> Message | None:
    await asyncio.gather(*(each.look_at_agent() for each in registry.sessions.values()))
    registry.changes.listed()
    parts = states()
    terminals = [
        each.status() | {"startupState": parts.get(each.name)}
        for each in registry.sessions.values()
    ]
    return {"sessions": acp.statuses() + terminals}


async def _announce(registry: Registry, _arguments: Message, _channel: Channel) -> Message | None:
    registry.changes.announce()
    return {}


async def _save(registry: Registry, _arguments: Message, _channel: Channel) -> Message | None:
    await registry.saver.save_all()
    return {}


async def _revive(registry: Registry, arguments: Message, _channel: Channel) -> Message | None:
    await revive(registry, arguments["tabs"])
    return {"sessions": [each.status() for each in registry.sessions.values()]}


async def _create(registry: Registry, arguments: Message, _channel: Channel) -> Message | None:
    command = given_command(arguments)
    name, cwd = session_name(arguments), directory(arguments)
    logins.notice_remotes()
    agent = optional_text(arguments, "agent")
    if arguments.get("stock"):
        command, agent = await terminal_command(arguments)
    guest = optional_text(arguments, "guest")
    if name not in registry.sessions:
        command = held.if_necessary(name, command, guest)
    return registry.create(name, cwd, command, _size(arguments), agent, guest=guest).status()


async def _delete(
    registry: Registry, acp: AcpSessions, arguments: Message, _channel: Channel
) -> Message | None:
    if not await acp.delete(name := session_name(arguments)):
        await registry.delete(name)
    return {}


def _size(message: Message) -> Size:
    return clamped(integer(message, "cols"), integer(message, "rows"))


async def _attach(registry: Registry, arguments: Message, channel: Channel) -> Message | None:
    session = registry.find(text(arguments, "name"))
    read_only = bool(arguments.get("readOnly"))
    # A read-only viewer may not displace others.
    exclusive = bool(arguments.get("exclusive")) and not read_only
    for other in [each for each in session.viewers if exclusive and each.exclusive]:
        session.remove(other)
        other.finish({"type": "takenOver"})
    if len(session.viewers) >= (most := MAX_VIEWERS - KEPT_FOR_TYPING * read_only):
        raise CallError("failed", f"{session.name} has {most} viewers; close one first")
    viewer = (
        PacedOutbox(channel, session.screen, lambda: read_only or _takes_input(session))
        if arguments.get("paced")
        else Outbox(channel, session.screen, exclusive=exclusive)
    )
    if session.exit_code is not None:
        viewer.finish({"type": "exit", "code": session.exit_code})
    session.viewers.append(viewer)
    if arguments.get("news") and isinstance(viewer, PacedOutbox):
        registry.changes.add(viewer, session.name)
    try:
        await channel.reply({})
        await _stream(session, viewer, channel, read_only)
    finally:
        session.remove(viewer)
        registry.changes.remove(viewer)
    return None


async def _stream(session: Session, viewer: Outbox, channel: Channel, read_only: bool) -> None:
    down = asyncio.create_task(viewer.deliver())
    up = asyncio.create_task(_take_input(session, viewer, channel, read_only))
    try:
        await asyncio.wait([down, up], return_when=asyncio.FIRST_COMPLETED)
        session.remove(viewer)
        if down.done() and not down.exception():
            # Closing with input unread resets the connection, which could lose the last output.
            channel.writer.write_eof()
            await asyncio.wait([up], timeout=30)
    finally:
        down.cancel()
        up.cancel()
        outcomes = await asyncio.gather(down, up, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome


async def _take_input(session: Session, viewer: Outbox, channel: Channel, read_only: bool) -> None:
    while (item := await channel.receive()) is not None:
        if isinstance(viewer, PacedOutbox):
            viewer.on_input(item)
        if read_only or viewer not in session.viewers:
            continue
        if isinstance(item, bytes):
            session.type(viewer, item)
            await _wait_for_room(session, channel)
        elif item.get("type") == "resize":
            with contextlib.suppress(CallError):
                session.resize(viewer, _size(item))


def _takes_input(session: Session) -> bool:
    return not session.pty or session.pty.has_room.is_set()


async def _wait_for_room(session: Session, channel: Channel) -> None:
    """Stops reading input until the program catches up.

    While we do not read, we would miss the viewer's disconnection, so we poll for that.
    """
    while session.pty and not session.pty.has_room.is_set():
        try:
            async with asyncio.timeout(_HANG_UP_CHECK_SECONDS):
                await session.pty.has_room.wait()
        except TimeoutError:
            if _has_hung_up(channel):
                raise ConnectionResetError("the viewer left") from None


def _has_hung_up(channel: Channel) -> bool:
    if channel.writer.is_closing():
        return True
    poll = select.poll()
    poll.register(channel.writer.get_extra_info("socket").fileno(), select.POLLRDHUP)
    return bool(poll.poll(0))
