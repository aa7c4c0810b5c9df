"""Runs a helper program in a sandbox, and talks to it as `onggi_common.helpers` describes.

Each kind of transfer has a subclass of `Helper` that knows its own messages. This module has what
they share: the check of the version, the bound on a reply's size, and the error for each way that a
helper can end. The sandbox is not trusted, so a subclass must check every value in a reply.
"""

import contextlib
import subprocess
from collections.abc import Iterator
from typing import ClassVar, Self

from onggi import cancellation
from onggi.connection.child import Child
from onggi.connection.ssh import Ssh
from onggi.errors import OnggiError, UnreachableError
from onggi_common.helpers import VERSION, VERSION_OPTION, BadBlockError, Message, Wire
from onggi_common.sandbox import SANDBOX_PYTHON

_ERROR_CHARACTERS = 4000
_EXIT_WAIT_SECONDS = 2
_SSH_FAILED = 255


class HelperError(OnggiError):
    """The helper reported that it could not do what was asked."""

    def __init__(self, text: str, errno: int | None = None) -> None:
        super().__init__(text)
        self.errno = errno


class HelperEndedError(OnggiError):
    """The helper's output ended before its reply did."""


class LinkLostError(HelperEndedError, UnreachableError):
    """The helper ended because ssh lost its connection, or could not make one."""


class VersionError(OnggiError):
    """The sandbox speaks another version of the protocol, so the helper did nothing."""


def malformed_reply() -> OnggiError:
    return OnggiError(
        "The workspace's answer makes no sense. If a shell start-up file there prints something, "
        "silence it; otherwise teleport to a new workspace."
    )


def _check_version(theirs: int) -> None:
    if theirs < VERSION:
        raise VersionError(
            "The workspace was started by an earlier Onggi. Restart it with `onggi hibernate REF`, "
            "then try again."
        )
    if theirs > VERSION:
        raise VersionError(
            "The workspace runs a newer Onggi. Upgrade Onggi on this machine, then try again."
        )


class Helper:
    """The program starts at once, and is ended when the `with` block is left."""

    module: ClassVar[str]
    most_reply_bytes: ClassVar[int] = 256 << 20
    # What the user is told to do when the helper ends early.
    advice: ClassVar[str] = "Try again."

    def __init__(self, ssh: Ssh, *arguments: str, timeout: float | None = None) -> None:
        """With `timeout`, the connection is cut after that many seconds."""
        self._child = Child(ssh.command(self.argv(*arguments)), ssh.env, timeout=timeout)
        assert self._child.process.stdin
        self.wire = Wire(self._child.stdout, self._child.process.stdin, self.most_reply_bytes)
        self._timeout = timeout
        self._version: int | None = None

    @classmethod
    def argv(cls, *arguments: str) -> list[str]:
        # With -P, a file such as `json.py` in the sandbox's home is not imported.
        return [SANDBOX_PYTHON, "-P", "-m", cls.module, f"{VERSION_OPTION}{VERSION}", *arguments]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._child.__exit__()
        self._child.stdout.close()

    def terminate(self) -> None:
        """Cuts the connection. Any thread may call this."""
        self._child.process.terminate()

    def call(self, name: str, /, **arguments: object) -> Message:
        self.write(call=name, **arguments)
        return self.read()

    def read(self) -> Message:
        with self._reading():
            reply = self.wire.read()
        if "error" not in reply:
            return reply
        if not isinstance(reply["error"], str):
            raise malformed_reply()
        text, number = f"In the workspace: {reply['error'][:_ERROR_CHARACTERS]}", reply.get("errno")
        if reply.get("busy"):
            # After a lost link, our own earlier helper holds its lock until it notices.
            raise UnreachableError(text)
        raise HelperError(text, number if isinstance(number, int) and 0 < number < 2**12 else None)

    def read_blocks(self) -> Iterator[bytes]:
        while True:
            with self._reading():
                block = self.wire.read_block()
            if not block:
                return
            yield block

    def write(self, **message: object) -> int:
        """Gives the message's size."""
        with self._writing():
            return self.wire.write(**message)

    def write_compressed(self, **message: object) -> int:
        with self._writing():
            return self.wire.write_compressed(**message)

    def write_block(self, block: bytes) -> None:
        with self._writing():
            self.wire.write_block(block)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        # The async SDK takes each block of a stream in a cancellation scope of its own.
        cancellation.adopt(self._child.process)
        try:
            if self._version is None:
                self._version = self._read_greeting()
            _check_version(self._version)
            yield
        except BadBlockError:
            raise malformed_reply() from None
        except EOFError:
            raise self._ended() from None

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            self.read()  # The helper has stopped listening, and may have said why.
            raise self._ended() from None

    def _read_greeting(self) -> int:
        version = self.wire.read().get("protocol")
        if not isinstance(version, int):
            raise malformed_reply()
        return version

    def _exit_status(self) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.process.wait(_EXIT_WAIT_SECONDS)
        return self._child.process.returncode

    def _ended(self) -> HelperEndedError:
        cancellation.check()
        if self._child.timed_out:
            return HelperEndedError(f"the workspace took over {self._timeout:g} s to answer")
        kind = LinkLostError if self._exit_status() == _SSH_FAILED else HelperEndedError
        said = self._child.stderr_tail()
        if kind is HelperEndedError and self._version is None:
            cause = said.rpartition("\n")[2] or "it gave no reason"  # A traceback ends with it.
            return kind(
                f"Onggi's helper did not start in the workspace ({cause}). If the server was "
                "upgraded while the workspace ran, restart it with `onggi hibernate REF`."
            )
        parts = ("The connection to the workspace ended early.", self.advice, said)
        return kind(" ".join(filter(None, parts)))
