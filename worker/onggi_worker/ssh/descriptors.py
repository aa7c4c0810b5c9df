"""Reading and writing a child's pipes and terminal without blocking the loop."""

import asyncio
import errno
import os
from collections.abc import Callable

_CHUNK = 128 << 10


class Descriptor:
    """Owns one file descriptor. Cancel whatever waits on it before closing it."""

    def __init__(self, number: int) -> None:
        os.set_blocking(number, False)
        self.number = number

    def read_now(self) -> bytes | None:
        """Returns b"" at the end, and None if no data is available yet."""
        try:
            return os.read(self.number, _CHUNK)
        except BlockingIOError:
            return None
        except OSError as error:
            if error.errno == errno.EIO:  # A terminal reports its end with EIO.
                return b""
            raise

    async def readable(self) -> None:
        loop = asyncio.get_running_loop()
        await self._wait(loop.add_reader, loop.remove_reader)

    async def write(self, data: bytes) -> None:
        loop = asyncio.get_running_loop()
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self.number, rest) :]
            except BlockingIOError:
                await self._wait(loop.add_writer, loop.remove_writer)

    def close(self) -> None:
        if self.number >= 0:
            os.close(self.number)
            self.number = -1

    async def _wait(self, watch: Callable[..., object], unwatch: Callable[[int], object]) -> None:
        ready = asyncio.Event()
        watch(self.number, ready.set)
        try:
            await ready.wait()
        finally:
            unwatch(self.number)
