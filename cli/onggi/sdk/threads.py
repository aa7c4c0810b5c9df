"""Makes blocking calls awaitable. Each gets a thread, so that none waits for a place in a pool."""

import asyncio
import contextlib
import contextvars
import functools
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, TypeVar

from onggi import cancellation

P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")


async def call(work: Callable[[], T], undo: Callable[[T], object] | None = None) -> T:
    """A cancel ends the work and waits for its clean-up. If it succeeded anyway, `undo` runs."""
    scope = cancellation.Scope()
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            with cancellation.within(scope):
                outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    waiting = asyncio.wrap_future(outcome)
    try:
        await asyncio.wait([waiting])
    except asyncio.CancelledError:
        scope.cancel()
        await _wait_despite_cancels(waiting)
        if not waiting.exception() and undo:
            await finish(functools.partial(undo, waiting.result()))
        raise
    return waiting.result()


async def finish(clean_up: Callable[[], T]) -> T:
    """Runs work that must not stop halfway, even if the caller is cancelled."""

    def shielded() -> T:
        with cancellation.within(None):
            return clean_up()

    return await call(shielded)


async def _wait_despite_cancels(waiting: asyncio.Future[T]) -> None:
    while not waiting.done():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.wait([waiting])


def awaitable(
    method: Callable[Concatenate[S, P], T], undo: Callable[[S, T], object] | None = None
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """Makes an async method that calls `method` on the object that `self._blocking()` gives."""

    @functools.wraps(method)
    async def wrapper(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await call(
            lambda: method(self._blocking(), *args, **kwargs),
            undo and (lambda made: undo(self._blocking(), made)),
        )

    return wrapper


def iterable(
    method: Callable[Concatenate[S, P], Generator[T, None, None]],
) -> Callable[Concatenate[Any, P], AsyncGenerator[T, None]]:
    @functools.wraps(method)
    async def wrapper(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> AsyncGenerator[T, None]:
        items = await call(lambda: method(self._blocking(), *args, **kwargs))
        try:
            while (item := await call(lambda: next(items, None))) is not None:
                yield item
        finally:
            await finish(items.close)

    return wrapper


class Opening(Coroutine[Any, Any, T]):
    """A coroutine that can also be used in `async with`."""

    def __init__(self, opening: Coroutine[Any, Any, T]) -> None:
        self._opening = opening

    def __await__(self) -> Generator[Any, None, T]:
        return self._opening.__await__()

    def send(self, value: Any) -> Any:
        return self._opening.send(value)

    def throw(self, *exception: Any) -> Any:
        return self._opening.throw(*exception)

    def close(self) -> None:
        self._opening.close()

    async def __aenter__(self) -> T:
        self._opened: Any = await self._opening
        opened: T = self._opened
        return opened

    async def __aexit__(self, *exception: Any) -> None:
        await self._opened.__aexit__(*exception)


def opening(
    method: Callable[Concatenate[S, P], Any], face: Callable[[Any], T]
) -> Callable[Concatenate[Any, P], Opening[T]]:
    """Wraps a method that gives a context manager. After a cancel, that is exited at once."""
    blocking = awaitable(method, lambda _, made: made.__exit__(None, None, None))

    @functools.wraps(method)
    def wrapper(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Opening[T]:
        async def open_it() -> T:
            return face(await blocking(self, *args, **kwargs))

        return Opening(open_it())

    return wrapper
