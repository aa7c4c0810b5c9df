"""The calls that make a system from an image: `resolve_image`, `fetch_image` and `unpack_image`.

The controller makes them before any program but ours has run here. `unpack_image` streams an
archive. Each is safe to repeat, and a repeat ends the one before it.

`system` says whether the sandbox was started without the system that it has.
"""

import asyncio
import functools
import json
from asyncio.subprocess import PIPE

from onggi_common.channel.calls import Channel, Handler
from onggi_common.channel.framing import Message
from onggi_worker.system import children, own_system


def image_handlers() -> dict[str, Handler]:
    turn = asyncio.Lock()
    calls: set[asyncio.Task[object]] = set()

    async def run(verb: str, arguments: Message, channel: Channel) -> Message:
        for earlier in calls:
            earlier.cancel()
        if task := asyncio.current_task():
            calls.add(task)
            task.add_done_callback(calls.remove)
        async with turn, children.running("onggi_worker.rootfs", verb, PIPE, PIPE) as process:
            assert process.stdin
            assert process.stdout
            process.stdin.write(json.dumps(arguments).encode() + b"\n")
            if verb == "unpack":
                await channel.reply({})
                await children.feed_stream(process.stdin, channel)
            process.stdin.close()
            reply = await process.stdout.read()
            await children.succeeded(process, "")
        return dict(json.loads(reply))

    verbs = ("resolve", "fetch", "unpack")
    making = {f"{verb}_image": functools.partial(run, verb) for verb in verbs}
    return {**making, "system": _system}


async def _system(_arguments: Message, _channel: Channel) -> Message:
    return {"setAside": own_system.is_set_aside()}
