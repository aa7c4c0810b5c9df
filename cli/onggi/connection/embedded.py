"""Starts, checks and stops the embedded controller, which serves this machine's own sandboxes.

The CLI starts it on first use, and again whenever it is found dead. The CLI reaches it by a Unix
socket in the 0700 state directory, never by its port. So a program that has taken over the port of
a dead controller is never sent the key.
"""

import contextlib
import errno
import fcntl
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from onggi.connection import linger, unix_http
from onggi.errors import OnggiError, UnreachableError, UsageError
from onggi.ui.reporter import note
from onggi_common.channel.socket_paths import short_address
from onggi_common.home import paths
from onggi_common.home.files import holding

_START_SECONDS, _ANSWER_SECONDS = 120, 15
# The controller outlives this command, so it gets only these of the shell's variables.
_PASSED_NAMES = (
    "DBUS_SESSION_BUS_ADDRESS",
    "HOME",
    "HTTPS_PROXY",
    "LANG",
    "NODE_EXTRA_CA_CERTS",
    "NO_PROXY",
    "PATH",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "https_proxy",
    "no_proxy",
)
_PASSED_PREFIXES = ("NPM_CONFIG_", "ONGGI_", "XDG_", "npm_config_")


def require_linux() -> None:
    if sys.platform != "linux":
        raise UsageError(
            "sandboxes need Linux. Run `onggi login ssh://user@host` for a Linux box of yours, or "
            "`onggi login URL` for one with `onggi serve` (or set ONGGI_ENDPOINT and ONGGI_API_KEY)"
        )


# This controller's operator is its one user, so any public registry will do.
_OWN_DEFAULTS = {"ONGGI_IMAGE_REGISTRIES": "*"}


def controller_command(*arguments: str) -> list[str]:
    # With -P, nothing is imported from the current directory, which may be a stranger's repository.
    return [sys.executable, "-P", "-m", "onggi_controller", *arguments]


def daemon_environment() -> dict[str, str]:
    """Gives the variables for a process of ours that outlives this command."""
    uses_s3 = os.environ.get("ONGGI_SNAPSHOT_STORAGE", "").startswith("s3://")
    prefixes = (*_PASSED_PREFIXES, "AWS_") if uses_s3 else _PASSED_PREFIXES
    return {
        name: value
        for name, value in os.environ.items()
        if (name in _PASSED_NAMES or name.startswith(prefixes)) and name != "ONGGI_API_KEY"
    }


def socket_path() -> Path:
    return paths.state_directory() / paths.CONTROLLER_SOCKET


def local_key() -> str:
    path = paths.state_directory() / paths.CONTROLLER_KEY
    with contextlib.suppress(FileNotFoundError):
        if re.fullmatch(r"[!-~]+", key := path.read_text(errors="replace")):
            return key
    raise OnggiError(f"the controller's key in {path} is damaged; `onggi down` renews it")


def is_down() -> bool:
    """Tells whether it was never started, or `onggi down` stopped it and its workspaces."""
    return not (paths.state_directory() / paths.CONTROLLER_RECORD).exists()


def ensure_running(*, stay_down: bool = False) -> None:
    if answers():
        return
    if stay_down and is_down():
        raise UnreachableError("`onggi down` stopped the controller; opening a workspace starts it")
    state = paths.state_directory()
    with holding(state / "start.lock"):
        if answers():
            return
        launcher = linger.arrange_or_warn()
        deadline = time.monotonic() + _START_SECONDS
        while not answers():
            _start(state, deadline, launcher)


def checks() -> list[dict[str, str]]:
    """Gives the checks that `onggi doctor` makes of this machine as a host of sandboxes."""
    done = subprocess.run(controller_command("check"), capture_output=True, text=True)
    if done.returncode:
        raise OnggiError(" ".join(done.stderr.removeprefix("error: ").split()))
    found = [*json.loads(done.stdout), linger.arrange().as_check()]
    if pid := _controller_pid():
        fault = _fault(pid)
        detail = fault or f"it runs as process {pid}"
        found.insert(
            0, {"name": "controller", "status": "failed" if fault else "ok", "detail": detail}
        )
    return found


def end_if_broken() -> None:
    """Kills a controller that cannot be asked to stop. As with a crash, nothing is lost."""
    if not ((pid := _controller_pid()) and _fault(pid) and pid == _controller_pid()):
        return
    note(f"Killing the controller (process {pid}), which cannot be asked to stop.")
    os.kill(pid, signal.SIGKILL)
    deadline = time.monotonic() + _START_SECONDS
    # The kernel releases its socket and its lock only when its last thread has ended.
    while (status := _status(pid)) and not ("State:\tZ" in status and "Threads:\t1\n" in status):
        if time.monotonic() > deadline:
            raise OnggiError(f"process {pid} does not end; check the disk that holds its state")
        time.sleep(0.02)


def _status(pid: int) -> str:
    try:
        return Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return ""


def _controller_pid() -> int | None:
    """Gives the process that holds the lock on the state directory.

    The pid in the controller's record is not used, as another program may have that number by now.
    """
    lock = paths.state_directory() / paths.CONTROLLER_LOCK
    with contextlib.suppress(FileNotFoundError):
        holders = rf"^\d+: FLOCK +\w+ +WRITE +(\d+) \S+:{lock.stat().st_ino} "
        for pid in re.findall(holders, Path("/proc/locks").read_text(), re.MULTILINE):
            # A file on another disk may have the same inode number.
            if str(lock.resolve()) in map(_target, Path(f"/proc/{pid}/fd").glob("*")):
                return int(pid)
    return None


def _target(descriptor: Path) -> str:
    try:
        return os.readlink(descriptor)
    except OSError:
        return ""


def _fault(pid: int) -> str:
    """Says what is wrong with the running controller, or gives "" if nothing is.

    It makes a request, because the kernel accepts connections even for a stopped or hung process.
    """
    if "State:\tT" in _status(pid):
        return f"it is suspended; `kill -CONT {pid}` resumes it, and `onggi down` ends it"
    try:
        with short_address(socket_path()) as address:
            unix_http.send(address, "GET", "/healthz", {}, timeout=_ANSWER_SECONDS)
        if not is_down():  # A controller of the Kubernetes runtime leaves no key here.
            local_key()
    except (TimeoutError, BlockingIOError):
        return f"process {pid} does not answer; `onggi down` ends it"
    except unix_http.FAILURES:
        pass  # The controller is starting or stopping.
    except OnggiError as error:
        return str(error)
    return ""


def go_down() -> bool:
    """Hibernates the workspaces and stops the controller. Gives False if there was none."""
    end_if_broken()
    if is_down():
        return False
    # A controller that was killed must start again, since its workspaces still run.
    ensure_running()
    _ask_to_stop()
    _wait_until_stopped()
    return True


def _ask_to_stop() -> None:
    """Checks no protocol number, because this is how a controller that is too old is replaced."""
    headers = {"Authorization": f"Bearer {local_key()}"}
    try:
        with short_address(socket_path()) as address:
            reply = unix_http.send(address, "POST", "/v1/controller:down", headers, timeout=None)
    except unix_http.FAILURES as error:
        raise UnreachableError(
            f"cannot reach the embedded controller: {error}. Try again, or run `onggi doctor`"
        ) from error
    if reply.status != 200:
        cause = f"it answered {reply.status}"
        with contextlib.suppress(ValueError, LookupError, TypeError):
            cause = json.loads(reply.body)["message"]
        raise OnggiError(f"the embedded controller did not stop: {cause}")


def _wait_until_stopped() -> None:
    with open(paths.state_directory() / paths.CONTROLLER_LOCK, "a") as lock:
        while is_down():  # If the record is back, another command has started a new controller.
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            except BlockingIOError:
                time.sleep(0.02)


def answers() -> bool:
    """Tells whether a controller listens on the private socket."""
    with socket.socket(socket.AF_UNIX) as probe, short_address(socket_path()) as address:
        probe.setblocking(False)  # A blocking connect would wait for ever on a full backlog.
        return probe.connect_ex(address) in (0, errno.EAGAIN)


def _start(state: Path, deadline: float, launcher: Sequence[str]) -> None:
    """Returns once a controller answers, or ours has exited because another holds the lock."""
    log_path = state / "controller.log"
    with log_path.open("a+", errors="replace") as log:
        start = log.tell()
        controller = subprocess.Popen(
            [*launcher, *controller_command("serve")],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=_OWN_DEFAULTS | daemon_environment() | linger.manager_variables(),
            start_new_session=True,
        )
        while not answers():
            if time.monotonic() > deadline:
                raise OnggiError(f"the embedded controller does not answer; see {log_path}")
            if (status := controller.poll()) == paths.ALREADY_RUNNING:
                return
            if status is not None:
                log.seek(start)
                _, found, cause = log.read().partition("error: ")
                cause = cause.strip() if found else f"see {log_path}"
                kind = UsageError if status == UsageError.exit_code else OnggiError
                raise kind(f"the embedded controller did not start: {cause}")
            time.sleep(0.01)
