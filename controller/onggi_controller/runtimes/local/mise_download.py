"""Gets mise into a bundle without making any sandbox wait for its start.

pip cannot install mise, so the server downloads it once, into its state directory. Until then a
bundle's `libexec/mise` is a link to a script that waits for the download, and then either runs the
real program or says why there is none. Sandboxes mount the bundle's folder, so those that already
run see the real program as soon as it takes the link's place.

The script waits on the lock of a status file. Each try locks a new file before it gives it that
name, so a sandbox can never hold up the server, and the lock ends if the server is killed.
"""

import contextlib
import fcntl
import logging
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from typing import TextIO

from onggi_common import mise
from onggi_common.home.files import flush
from onggi_controller.errors import SetupError
from onggi_controller.settings import read_settings

# In the state directory.
FOLDER = "mise"
ADVICE = (
    "Check the server's network, or name an npm mirror as NPM_CONFIG_REGISTRY in ONGGI_MIRRORS. "
    "The download is tried again when a workspace next starts."
)
_DOWNLOAD_SECONDS = 900
_INTERRUPTED = f"The server's download of mise was interrupted. {ADVICE}"
_WAITER = f"""#!/bin/sh
{{
  flock --shared --nonblock 9 || echo "Waiting for the server to download mise." >&2
  flock --shared --wait {_DOWNLOAD_SECONDS} 9
  problem=$(cat <&9)
}} 9<"$0.status"
[ -L "$0" ] || exec "$0" "$@"
printf '%s\\n' "$problem" >&2
exit 1
"""

log = logging.getLogger(__name__)


def find(state: Path) -> Path | None:
    """The copy that `python -m onggi_common.mise` put beside this Python, or else our download."""
    return mise.find(Path(sys.prefix)) or mise.find(state / FOLDER)


def place_waiter(bundle: Path) -> None:
    program = bundle / mise.PROGRAM
    for suffix, text, mode in ((".waiter", _WAITER, 0o755), (".status", _INTERRUPTED, 0o644)):
        program.with_suffix(suffix).write_text(text)
        program.with_suffix(suffix).chmod(mode)
    program.symlink_to(f"{program.name}.waiter")


class Download:
    """One try, in a process of its own, so that it can be ended at any moment."""

    def __init__(self, state: Path) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", mise.__name__, state / FOLDER],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            env=_environment(),
        )

    def wait(self, seconds: float) -> str | None:
        """Gives the problem, as a sentence, if it failed."""
        try:
            errors = self._process.communicate(timeout=seconds)[1]
        except subprocess.TimeoutExpired:
            self.cancel()
            self._process.communicate()
            return f"Cannot get mise {mise.VERSION}: the download took over {seconds:g} seconds."
        if self._process.returncode == 0:
            return None
        return errors.strip().rpartition("\n")[2] or "The download of mise was interrupted."

    def cancel(self) -> None:
        self._process.kill()


def _environment() -> dict[str, str]:
    """The server's own mirror, proxy and CA override npm's settings on this machine."""
    settings = read_settings()
    mirrors = {name.lower(): value for name, value in settings.mirrors.items()}
    ours = {
        "npm_config_registry": mirrors.get("npm_config_registry"),
        "npm_config_https_proxy": settings.proxy and settings.proxy.get_secret_value(),
        "npm_config_noproxy": settings.no_proxy,
        "npm_config_cafile": settings.company_ca,
    }
    return os.environ | {name: str(value) for name, value in ours.items() if value}


class MiseInstaller:
    """Replaces a bundle's waiting script with the real mise, in the background."""

    def __init__(self, state: Path, bundle: Path) -> None:
        self._state = state
        self._program = bundle / mise.PROGRAM
        self._download: Download | None = None
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Does nothing if mise is there or on its way. A failure only goes to the log."""
        if not self._program.is_symlink() or (self._thread and self._thread.is_alive()):
            return
        try:
            with contextlib.ExitStack() as stack:
                status = stack.enter_context(self._new_status())
                self._download = None if find(self._state) else Download(self._state)
                stack.pop_all()
        except (OSError, SetupError) as error:
            log.warning("the download of mise cannot start: %s", error)
            return
        self._thread = threading.Thread(target=self._finish, args=[status], daemon=True)
        self._thread.start()

    def close(self) -> None:
        if self._download:
            self._download.cancel()
        if self._thread:
            self._thread.join()

    def _new_status(self) -> TextIO:
        draft = self._program.with_suffix(".new-status")
        draft.unlink(missing_ok=True)
        draft.write_text(_INTERRUPTED)  # It stands if the server is killed.
        status = draft.open("r+")
        try:
            fcntl.flock(status, fcntl.LOCK_EX | fcntl.LOCK_NB)
            draft.chmod(0o644)
            draft.replace(self._program.with_suffix(".status"))
        except OSError:
            status.close()
            raise
        return status

    def _finish(self, status: TextIO) -> None:
        with contextlib.suppress(OSError), status:  # A full disk may refuse the message too.
            try:
                problem = self._download and self._download.wait(_DOWNLOAD_SECONDS)
                if found := find(self._state):
                    self._install(found)
                    return
            except OSError as error:
                problem = f"Cannot install mise: {error.strerror}."
            log.warning("%s", problem)
            status.write(f"{problem} {ADVICE}")
            status.truncate()

    def _install(self, source: Path) -> None:
        draft = self._program.with_suffix(".draft")
        draft.unlink(missing_ok=True)
        try:
            with contextlib.suppress(OSError):  # It is on another file system, or another user's.
                if source.stat().st_mode & 0o777 == 0o755:
                    os.link(source, draft)
            if not draft.exists():
                shutil.copyfile(source, draft)
                draft.chmod(0o755)
                flush(draft)
            draft.replace(self._program)
        finally:
            draft.unlink(missing_ok=True)
