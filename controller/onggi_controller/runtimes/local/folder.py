"""A workspace's folder in the state directory, which is all that the runtime knows of it.

Its supervisor holds the writing end of the FIFO `alive`, and a lock on it. So whether it runs, and
the moment that it ends, are known without a pid and to any later controller.
"""

import contextlib
import json
import os
import signal
from pathlib import Path
from typing import Any

from onggi_common.home.files import flush
from onggi_controller.runtimes.interface import RuntimeFailedError

FORMAT = 1


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.home = path / "home"
        self.system = path / "system"
        self.log = path / "log"
        self._owned = (self.home, path / "sidekick")

    def read(self, name: str) -> dict[str, Any]:
        """Reads a record, which is empty if it was never written or a power cut emptied it."""
        try:
            content = (self.path / f"{name}.json").read_bytes()
        except FileNotFoundError:
            return {}
        record: dict[str, Any] = json.loads(content.strip(b"\0") or "{}")
        return record

    def write(self, name: str, record: dict[str, Any], *, durable: bool = False) -> None:
        draft = self.path / f"{name}.new"
        with draft.open("w") as file:
            json.dump(record, file)
            if durable:
                file.flush()
                os.fsync(file)
        draft.replace(self.path / f"{name}.json")
        if durable:
            flush(self.path)

    def forget(self, name: str) -> None:
        (self.path / f"{name}.json").unlink(missing_ok=True)

    def exists(self) -> bool:
        return bool(self.read("workspace")) and self.home.exists()

    def create(self, uid: int | None) -> None:
        self.path.mkdir(mode=0o700, exist_ok=True)
        for folder in self._owned:
            folder.mkdir(mode=0o700, exist_ok=True)
            if uid is not None:
                os.chown(folder, uid, uid)
        self.write("workspace", {"format": FORMAT, "uid": uid}, durable=True)
        flush(self.path.parent)

    def remove_if_half_made(self) -> None:
        """Removes what a full disk or a crash left of `create`. It deletes only empty folders."""
        if not (self.path / "workspace.json").exists():
            (self.path / "workspace.new").unlink(missing_ok=True)
            for folder in (*self._owned, self.path):
                with contextlib.suppress(OSError):
                    folder.rmdir()

    def uid(self) -> int | None:
        record = self.read("workspace")
        if record["format"] != FORMAT:
            raise RuntimeFailedError("A newer Onggi made this workspace. Upgrade to start it.")
        uid: int | None = record["uid"]
        return uid

    def open_fifo(self, name: str) -> int:
        with contextlib.suppress(FileExistsError):
            os.mkfifo(self.path / name, 0o600)
        return os.open(self.path / name, os.O_RDWR)

    def watch(self) -> int | None:
        """A descriptor that turns readable when the workspace ends; None if it is not running."""
        try:
            descriptor = os.open(self.path / "alive", os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            return None
        try:
            os.read(descriptor, 1)
        except BlockingIOError:
            return descriptor
        os.close(descriptor)
        return None

    def running(self) -> bool:
        if (descriptor := self.watch()) is not None:
            os.close(descriptor)
        return descriptor is not None

    def ask_to_stop(self) -> None:
        with open(self.open_fifo("stop"), "wb", buffering=0) as fifo:
            fifo.write(b".")

    def kill(self) -> None:
        with contextlib.suppress(KeyError, ProcessLookupError):
            pid = self.read("launched")["pid"]
            if self.running():  # that process holds `alive`, so the pid is still its own
                os.kill(pid, signal.SIGKILL)

    def remove_cgroups(self) -> None:
        """Raises OSError while the kernel is still ending their processes."""
        for entrance in self.read("launched").get("cgroups", {}).values():
            with contextlib.suppress(FileNotFoundError):
                Path(entrance).parent.rmdir()
        self.forget("launched")

    def log_tail(self) -> str:
        lines = self.log.read_text(errors="replace").splitlines()
        # A traceback's indented lines say where, and the owner needs to know what.
        said = [line for line in lines if line and not line.startswith((" ", "Traceback"))]
        return " ".join(dict.fromkeys(said[-3:]))[-600:]
