"""Keeps one ssh connection to a box, which every command shares.

The connection forwards the socket of the box's controller to a private socket here. ssh itself
keeps the connection (ControlPersist), and drops it when the box stops answering. The next command
that finds it dead connects again, and starts the box's controller if need be.
"""

import contextlib
import hashlib
import json
import math
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from importlib.metadata import version
from typing import Any

from onggi.connection import unix_http
from onggi.connection.box import handshake
from onggi.connection.box.socket_paths import PLAIN, plain_directory
from onggi.errors import OnggiError, UnreachableError, UsageError
from onggi.state.ssh_address import SshAddress
from onggi.ui import reporter
from onggi.ui.reporter import warn
from onggi_common.home.files import holding, replace_privately
from onggi_common.home.paths import state_directory

# These options override the user's config, which supplies all the others.
_OPTIONS = (
    "ControlMaster=auto",
    "ControlPersist=1h",
    "ForwardAgent=no",
    "ForwardX11=no",
    "GSSAPIDelegateCredentials=no",
    "ClearAllForwardings=yes",
    "Tunnel=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "RequestTTY=no",
    "StreamLocalBindMask=0177",
    "StreamLocalBindUnlink=yes",
    "ConnectTimeout=15",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
)
_SSH_FAILED = 255
_PROBE_VALID_SECONDS = 2
_PROBE_SECONDS = 60  # ssh gives up on a dead connection well before this.
# A viewer retries for ever, and a box may ban an address that keeps failing to log in.
_REFUSED_PAUSE_SECONDS = 300


class BoxClient:
    def __init__(self, url: str) -> None:
        self.address = SshAddress.parse(url)
        self.folder = state_directory() / "boxes" / hashlib.sha256(url.encode()).hexdigest()[:12]
        self.folder.mkdir(parents=True, exist_ok=True)
        # This file holds the key, from the first handshake until `down` or `servers forget`.
        self.record = self.folder / "link.json"
        self.socket = plain_directory(self.folder) / "api"
        self._control_socket = self.socket.with_name("ssh")
        self._key, self._probed_at = "", -math.inf
        self._refusal, self._refused_at = "", -math.inf

    def ensure(self, *, stay_down: bool = False, may_ask: bool = False) -> str:
        """Gives the controller's key, once the controller answers at `socket`."""
        # This uses the wall clock, since the monotonic one stands still while a laptop sleeps.
        if 0 <= time.time() - self._probed_at < _PROBE_VALID_SECONDS or self._answers():
            return self._key
        with holding(self.folder / "link.lock"):
            if not self._answers():
                self.join(stay_down=stay_down, may_ask=may_ask)
        return self._key

    def forget_last_probe(self) -> None:
        self._probed_at = -math.inf

    def join(self, *, stay_down: bool = False, may_ask: bool = False) -> None:
        """Connects, starts the box's controller if need be, and forwards its socket."""
        answer = self.ask("rejoin" if stay_down else "start", may_ask=may_ask)
        box_socket, key = str(answer.get("socket")), str(answer.get("key"))
        if not (PLAIN.fullmatch(box_socket) and re.fullmatch(r"[!-~]+", key)):
            raise OnggiError(f"{self.address} did not answer as Onggi does; check the address")
        plain_directory(self.folder)  # /tmp may have been cleaned since.
        self._control_ssh("forward", "-L", f"{self.socket}:{box_socket}")
        replace_privately(self.record, json.dumps({"format": 1, "key": key}))
        if not self._answers():
            # Otherwise the connection would live on under sshd's old settings.
            self._control_ssh("stop")
            raise UnreachableError(
                f"{self.address} does not forward its controller's socket. Its sshd needs "
                "AllowStreamLocalForwarding and AllowTcpForwarding, and your key no `restrict`"
            )
        if may_ask:
            self._warn_about(answer)

    def ask(self, action: handshake.Action, *, may_ask: bool) -> dict[str, Any]:
        """Has Onggi on the box do something. With `may_ask`, ssh may prompt on the terminal."""
        if not shutil.which("ssh"):
            raise OnggiError("ssh is not installed. Install the OpenSSH client and try again.")
        if not may_ask and 0 <= time.time() - self._refused_at < _REFUSED_PAUSE_SECONDS:
            raise UnreachableError(self._refusal)
        options = (*_OPTIONS, *(() if may_ask else ("BatchMode=yes",)))
        command = ["ssh", "-S", str(self._control_socket), *(f"-o{each}" for each in options)]
        # The log is a file, because the persistent connection would hold a pipe open.
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            done = subprocess.run(
                [*command, *self.address.ssh_arguments(), "sh"],
                input=handshake.script(self.address, action),
                stdout=subprocess.PIPE,
                stderr=None if may_ask and sys.stderr.isatty() else log,
                errors="replace",
                start_new_session=not may_ask,  # This keeps a jump host's ssh from prompting too.
            )
            log.seek(0)
            complaint = " ".join(log.read().strip().splitlines()[-2:]).rstrip(".")
        if done.returncode != _SSH_FAILED:
            return handshake.read_answer(self.address, action, done.stdout)
        by_hand = " ".join(word for word in self.address.ssh_arguments() if word != "--")
        message = f"cannot reach {self.address}: {complaint or 'ssh failed'}. Try `ssh {by_hand}`"
        if "Permission denied" in complaint:
            self._refusal, self._refused_at = message, time.time()
        raise UnreachableError(message)

    def close(self) -> None:
        """Ends the connection for every command that shares it, and forgets the key."""
        self._control_ssh("exit")
        self.record.unlink(missing_ok=True)
        self.forget_last_probe()

    def _warn_about(self, answer: dict[str, Any]) -> None:
        if answer["version"] != (ours := version("onggi")):
            warn(f"{self.address} has Onggi {answer['version']}, and this is {ours}")
        match answer:
            case {"logout": {"status": "warning", "detail": str(detail)}}:
                warn(detail)

    def _control_ssh(self, operation: str, *arguments: str) -> None:
        # The user's config is left out, or ssh would add its forwardings too.
        command = ["ssh", "-F", "/dev/null", "-S", str(self._control_socket), "-O", operation]
        subprocess.run([*command, *arguments, "box"], stdin=subprocess.DEVNULL, capture_output=True)

    def _answers(self) -> bool:
        """Probes the controller, since a real request that fails midway cannot be sent again."""
        with contextlib.suppress(*unix_http.FAILURES, ValueError, KeyError, UsageError):
            key = json.loads(self.record.read_bytes())["key"]
            headers = {"Authorization": f"Bearer {key}"}
            path = str(self.socket)
            if unix_http.send(path, "GET", "/v1/me", headers, timeout=_PROBE_SECONDS).status != 401:
                self._key, self._probed_at = key, time.time()
                return True
        return False


def may_ask() -> bool:
    """Tells whether ssh may prompt on the terminal.

    It may not in the SDK, nor behind a full-screen view, whose calls run on other threads.
    """
    return (
        reporter.current().owns_terminal and threading.current_thread() is threading.main_thread()
    )
