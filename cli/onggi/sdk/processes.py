"""Runs one command in a sandbox, over ssh. The workspace ends a command whose connection closes."""

import contextlib
import errno
import os
import re
import selectors
import subprocess
import tempfile
import threading
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Literal, Self

from onggi import cancellation
from onggi.connection.ssh import Ssh, quote
from onggi.errors import CommandTimeoutError, OnggiError, UnreachableError, UsageError

Input = bytes | str | IO[bytes] | Iterable[bytes]
Stream = Literal["stdout", "stderr"]

_BLOCK_BYTES = 1 << 20
_SSH_FAILED = 255
_KILLED = 137
_LOOK_SECONDS = 0.1


@dataclass(frozen=True)
class Chunk:
    stream: Stream
    data: bytes


@dataclass(frozen=True)
class Result:
    exit_code: int
    stdout: bytes = b""
    stderr: bytes = b""

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @property
    def text(self) -> str:
        """Standard output as UTF-8."""
        return self.stdout.decode(errors="replace")


class Process:
    """Iterate over it for its output. Leaving its `with` block ends it."""

    def __init__(
        self,
        ssh: Ssh,
        script: str,
        *,
        stdin: Input | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        inherit_stdin: bool = False,
    ) -> None:
        self.exit_code: int | None = None
        self._failure: BaseException | None = None
        self._killed = False
        self._reading, self._writing = threading.Lock(), threading.Lock()
        self._exports = _exports(env or {})
        if self._exports:
            # The variables go by stdin, as other users of this machine can read a command line.
            script = f"IFS= read -r -d '' REPLY && eval \"$REPLY\" || exit 126; {script}"
        if "\0" in script:
            raise UsageError("a command or path cannot hold a NUL character")
        with contextlib.ExitStack() as cleanup:
            cleanup.enter_context(ssh)
            # Only ssh's log tells its own status 255 from the command's.
            self._log = cleanup.enter_context(tempfile.NamedTemporaryFile(prefix="onggi-ssh-"))
            program, *arguments = ssh.script(script)
            argv = [program, "-o", "LogLevel=DEBUG1", "-E", self._log.name, *arguments]
            self._ssh = _start(argv, ssh.env, None if inherit_stdin else subprocess.PIPE)
            self._cleanup = cleanup.pop_all()
        self._chunks = self._read()
        if timeout is not None:
            late = CommandTimeoutError(
                f"the command was ended after its timeout of {round(timeout, 2):g} s"
            )
            timer = threading.Timer(timeout, self._fail, [late])
            timer.daemon = True
            timer.start()
            self._cleanup.callback(timer.cancel)
        if stdin is not None or self._exports:
            threading.Thread(target=self._feed, args=[stdin], daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Chunk:
        cancellation.adopt(self._ssh)
        with self._reading:
            return next(self._chunks)

    def write(self, data: bytes | str) -> None:
        """Send input, waiting while the command takes none. What it never reads is dropped."""
        cancellation.adopt(self._ssh)
        with self._writing, contextlib.suppress(BrokenPipeError):
            if not (self._exports or data):
                return
            pipe = self._ssh.stdin
            if not pipe or pipe.closed:
                raise UsageError("the command's input is closed")
            rest = memoryview(self._exports + (data.encode() if isinstance(data, str) else data))
            self._exports = b""
            while rest:
                rest = rest[pipe.write(rest) :]

    def close_stdin(self) -> None:
        self.write(b"")  # This sends the variables, if they have not gone yet.
        with self._writing:
            if self._ssh.stdin:
                self._ssh.stdin.close()

    def wait(self) -> int:
        """Wait for its exit code. Output that was not read is dropped."""
        for _ in self:
            pass
        return self._outcome()

    def kill(self) -> None:
        """End it. Its exit code is then 137, unless it had one already."""
        self._killed = True
        self._ssh.terminate()

    def close(self) -> None:
        self.kill()
        self._ssh.wait()
        with self._reading:
            self._chunks.close()
            self._release()

    def _read(self) -> Generator[Chunk, None, None]:
        assert self._ssh.stdout
        assert self._ssh.stderr
        with selectors.DefaultSelector() as selector:
            selector.register(self._ssh.stdout, selectors.EVENT_READ, "stdout")
            selector.register(self._ssh.stderr, selectors.EVENT_READ, "stderr")
            while selector.get_map():
                # ssh's tunnel may hold a pipe open after ssh has gone.
                ended = self._ssh.poll() is not None
                ready = selector.select(0 if ended else _LOOK_SECONDS)
                if ended and not ready:
                    break
                for key, _ in ready:
                    if data := os.read(key.fd, _BLOCK_BYTES):
                        yield Chunk(key.data, data)
                    else:
                        selector.unregister(key.fileobj)
        self._ssh.wait()
        self._release()
        self._outcome()

    def _release(self) -> None:
        if not self._log.closed:
            self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - 100))
            told = self._log.read().rstrip().endswith(b"debug1: Exit status 255")
            status = self._ssh.returncode
            if 0 <= status < _SSH_FAILED or told:
                self.exit_code = status
            elif self._killed:
                self.exit_code = _KILLED
        self._cleanup.close()
        # Stdin closes only after ssh has gone, so input that was cut off never looks complete.
        with self._writing:
            for pipe in (self._ssh.stdin, self._ssh.stdout, self._ssh.stderr):
                if pipe:
                    pipe.close()

    def _outcome(self) -> int:
        cancellation.check()
        if self.exit_code is not None and not self._failure:
            return self.exit_code
        raise self._failure or UnreachableError(
            "the connection to the workspace ended before the command did; check it, and try again"
        )

    def _fail(self, error: BaseException) -> None:
        if self._ssh.poll() is None:
            self._failure = error
            self._ssh.terminate()

    def _feed(self, source: Input | None) -> None:
        try:
            self.write(b"")
            if source is not None:
                for block in input_blocks(source):
                    if self._ssh.poll() is not None:
                        return
                    self.write(block)
                self.close_stdin()
        except BaseException as error:
            self._fail(error)


def _start(argv: list[str], env: Mapping[str, str], stdin: int | None) -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(argv, env=env, stdin=stdin, stdout=pipe, stderr=pipe, bufsize=0)
    except OSError as error:
        if error.errno == errno.E2BIG:
            raise UsageError("the command is too long; pass large data by stdin") from None
        raise OnggiError(f"ssh did not start: {error}") from error
    cancellation.adopt(process)
    return process


def input_blocks(source: Input) -> Iterator[bytes | str]:
    if isinstance(source, bytes | str | bytearray | memoryview):
        yield source if isinstance(source, str) else bytes(source)
    elif read := getattr(source, "read1", None) or getattr(source, "read", None):
        while block := read(_BLOCK_BYTES):
            yield block
    else:
        yield from source


def _exports(env: Mapping[str, str]) -> bytes:
    for name, value in env.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or "\0" in value:
            raise UsageError("a variable's name has letters, digits and _, and its value no NUL")
    words = " ".join(f"{name}={quote(value)}" for name, value in env.items())
    return f"export {words}\0".encode() if env else b""
