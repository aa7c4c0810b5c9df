"""Copies a list of regular files with rsync, in flags that its 2006 release on macOS knows too."""

import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO

from onggi.connection.child import Child
from onggi.connection.ssh import Ssh
from onggi.errors import OnggiError, UnreachableError
from onggi_common.trees.git import terminated

# Some files were not sent. The sandbox checks every one, and names any that it needed.
_INCOMPLETE = (23, 24)
# Errors of the socket and of the stream, two timeouts, and ssh's own failure.
_LINK_LOST = (10, 12, 30, 35, 255)
_PROGRESS = re.compile(rb"[\r\n] *(\d[\d,]{0,25}) +\d+% [^\r\n(]*(\(xf)?")


class Copy(Child):
    """Runs in the background from the moment it is made."""

    def __init__(
        self,
        ssh: Ssh,
        source: Path,
        paths: Iterable[str],
        target: str,
        advance: Callable[[int], None],
        keep_times: bool,
    ) -> None:
        options = _options(keep_times) + ([] if ssh.is_local else _compression())
        command = ["rsync", *options, "-e", ssh.rsync_shell(), "./", f"{ssh.host}:{target}/"]
        with tempfile.TemporaryFile() as listing:
            # Without `./`, rsync takes a name that starts with # or ; for a comment.
            listing.write(os.fsencode(terminated((f"./{path}" for path in paths), "\0")))
            listing.seek(0)
            super().__init__(command, ssh.env | {"LC_ALL": "C"}, cwd=source, stdin=listing)
        self._watcher = threading.Thread(target=self._watch, args=(advance,), daemon=True)
        self._watcher.start()

    def finish(self) -> None:
        status = self.process.wait()
        self._watcher.join(timeout=2)
        if status in _LINK_LOST:
            raise UnreachableError(f"rsync lost its connection:\n{self.last_words()}")
        if status and status not in _INCOMPLETE:
            raise OnggiError(
                f"rsync failed:\n{self.last_words()}\nPut that right, then teleport again."
            )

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
        command = ["rsync", *_options(keep_times=True), *_compression(), "./", "copy/"]
        done = subprocess.run(command, cwd=scratch, input=b"./file\0", capture_output=True)
        if not done.returncode and Path(scratch, "copy/file").is_file():
            return None
    return " ".join(os.fsdecode(done.stderr).split()) or "nothing was copied"


def _options(keep_times: bool) -> list[str]:
    # The list is exact, so size and time must not talk rsync out of a file. Without --links
    # and --recursive, whatever has since become something else is passed over.
    options = ["--ignore-times", "--partial", "--progress", "--from0", "--files-from=-"]
    return options + ["--times"] * keep_times


def _compression() -> list[str]:
    """Only with zstd: zlib is slower than a fast link."""
    version = subprocess.run(["rsync", "--version"], capture_output=True).stdout
    return ["--compress", "--compress-level=1"] if b"zstd" in version else []
