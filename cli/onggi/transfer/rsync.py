"""Runs rsync for a teleport or a sync, with only the flags that macOS's stock rsync knows.

Versions of rsync disagree on how to quote an operand. So the names of the files travel on stdin,
and the folder in the workspace is entered with a `cd`. Without -r, -l or -D, rsync makes regular
files and their folders and nothing else, whatever a name has since become.
"""

import enum
import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO

from onggi import cancellation
from onggi.connection.child import Child
from onggi.connection.ssh import Ssh
from onggi_common.trees.git import terminated

_LISTED = ("--progress", "--from0", "--files-from=-")
_PROGRESS = re.compile(rb"[\r\n] *(\d[\d,]{0,25}) +\d+% [^\r\n(]*(\(xf)?")


class RsyncResult(enum.Enum):
    DONE = enum.auto()
    INCOMPLETE = enum.auto()  # Some files could not be sent, or have gone.
    LINK_LOST = enum.auto()
    FAILED = enum.auto()


_RESULTS = {
    0: RsyncResult.DONE,
    **dict.fromkeys((23, 24), RsyncResult.INCOMPLETE),
    # These are errors of the socket and of the stream, two timeouts, and ssh's own failure.
    **dict.fromkeys((10, 12, 30, 35, 255), RsyncResult.LINK_LOST),
}


class Rsync(Child):
    """Copies `paths` between the folders `here` and `there`, in the background."""

    def __init__(
        self,
        ssh: Ssh,
        here: Path,
        there: str,
        paths: Iterable[str],
        advance: Callable[[int], None],
        *,
        up: bool,
        options: Sequence[str],
        allow_zlib: bool = False,
    ) -> None:
        """`allow_zlib` has it compress even with an rsync that lacks zstd, such as macOS's."""
        ends = ["./", f"{ssh.host}:./"]
        command = [
            *("rsync", *_LISTED, *options),
            *(() if ssh.is_local else _compression(allow_zlib)),
            *("-e", ssh.rsync_shell(), f"--rsync-path={_entering(there)} && rsync"),
            *(ends if up else reversed(ends)),
        ]
        with tempfile.TemporaryFile() as listing:
            # Without `./`, rsync takes a name that starts with # or ; for a comment.
            listing.write(os.fsencode(terminated((f"./{path}" for path in paths), "\0")))
            listing.seek(0)
            super().__init__(command, ssh.env | {"LC_ALL": "C"}, cwd=here, stdin=listing)
        self._watcher = threading.Thread(target=self._watch, args=(advance,), daemon=True)
        self._watcher.start()

    def finish(self) -> RsyncResult:
        status = self.process.wait()
        self._watcher.join(timeout=2)
        cancellation.check()
        return _RESULTS.get(status, RsyncResult.FAILED)

    def _watch(self, advance: Callable[[int], None]) -> None:
        with self.stdout:
            follow_progress(self.stdout, advance)


def follow_progress(output: IO[bytes], advance: Callable[[int], None]) -> None:
    """Reads what `rsync --progress` prints, to its end."""
    counted = 0  # of the file now on its way
    while block := os.read(output.fileno(), 2**16):
        gained = 0
        for digits, file_done in _PROGRESS.findall(block):
            so_far = int(digits.replace(b",", b""))
            gained += max(so_far - counted, 0)
            counted = 0 if file_done else so_far
        advance(gained)


def trial_failure() -> str | None:
    """What goes wrong when this machine's rsync copies one file with a teleport's options."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "file").write_text("trial")
        options = teleport_options(keep_times=True) + _compression(allow_zlib=False)
        command = ["rsync", *_LISTED, *options, "./", "copy/"]
        done = subprocess.run(command, cwd=scratch, input=b"./file\0", capture_output=True)
        if not done.returncode and Path(scratch, "copy/file").is_file():
            return None
    return " ".join(os.fsdecode(done.stderr).split()) or "nothing was copied"


def teleport_options(keep_times: bool) -> list[str]:
    # The list is exact, so a matching size and time must not make rsync skip a file.
    return ["--ignore-times", "--partial", *["--times"] * keep_times]


def _compression(allow_zlib: bool) -> list[str]:
    """Prefers zstd, since zlib is slower than a fast link."""
    if b"zstd" in subprocess.run(["rsync", "--version"], capture_output=True).stdout:
        return ["--compress", "--compress-level=1"]
    return ["-z"] * allow_zlib


def _entering(folder: str) -> str:
    """Gives a `cd` that has no quotes, since macOS's rsync drops them. printf spells odd bytes."""
    spelt = re.sub(rb"[^\w./]", lambda byte: rb"\\%03o" % byte[0][0], os.fsencode(folder))
    # The last slash keeps the shell from dropping a line break at the end of the name.
    return f"IFS= && set -f && cd -- $(printf {spelt.decode()}/)"
