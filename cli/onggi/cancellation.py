"""Lets one thread end the work of another, as Ctrl+C does for the CLI.

Work in a `Scope` can be held up by a child process, a request or a pause. Cancelling ends each
of them, and the work unwinds through its usual clean-up. Outside a scope all this does nothing.
"""

import contextlib
import subprocess
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")


class Cancelled(BaseException):
    """Like KeyboardInterrupt, it is not caught by `except Exception`."""


class Scope:
    def __init__(self) -> None:
        self.cancelled = False
        self.changed = threading.Condition()
        self.children: weakref.WeakSet[subprocess.Popen[bytes]] = weakref.WeakSet()

    def cancel(self) -> None:
        with self.changed:
            self.cancelled = True
            for child in self.children:
                child.terminate()
            self.changed.notify_all()


_current: ContextVar[Scope | None] = ContextVar("scope", default=None)


@contextlib.contextmanager
def within(scope: Scope | None) -> Iterator[None]:
    """Pass None around clean-up, which must finish although the work was cancelled."""
    token = _current.set(scope)
    try:
        yield
    finally:
        _current.reset(token)


def check() -> None:
    if (scope := _current.get()) and scope.cancelled:
        raise Cancelled


def adopt(child: "subprocess.Popen[bytes]") -> None:
    if scope := _current.get():
        with scope.changed:
            scope.children.add(child)
            if scope.cancelled:
                child.terminate()


def sleep(seconds: float) -> None:
    if not (scope := _current.get()):
        time.sleep(seconds)
        return
    with scope.changed:
        scope.changed.wait_for(lambda: scope.cancelled, seconds)
    check()


def abandonable(call: Callable[[], T]) -> T:
    """Makes a call that cannot be interrupted. On a cancel, it is left to end in its own thread."""
    if not (scope := _current.get()):
        return call()
    from concurrent.futures import Future

    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)
        with scope.changed:
            scope.changed.notify_all()

    check()
    threading.Thread(target=work, daemon=True).start()
    with scope.changed:
        scope.changed.wait_for(lambda: scope.cancelled or outcome.done())
    check()
    return outcome.result()
