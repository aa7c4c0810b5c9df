"""A Linux box with a real OpenSSH server, and a laptop: two network namespaces and a veth pair.

Each has a passwd file of its own, since ssh and sshd take a home from there and not from HOME.
"""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.support.laptop import INSTALLED, Laptop
from tests.support.network import Namespaces
from tests.support.waiting import eventually

SSHD = Path(sys.prefix, "openssh/bin/sshd")
ADDRESS, PORT, USER = "192.0.2.1", 2222, "potter"
_SETTINGS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "ONGGI_KIMCHI_PACKAGE": "none",
    "PATH": "/usr/bin:/bin:/usr/sbin:/sbin",
}


class _Machine(Namespaces):
    def __init__(self, home):
        (home / ".ssh").mkdir(parents=True)
        passwd = home / ".passwd"
        passwd.write_text(f"{USER}:*:0:0::{home}:/bin/bash\nsshd:*:74:74::/var/empty:/bin/false\n")
        script = (
            'ip link set lo up && mount --bind "$0" /etc/passwd && '
            'mount -t tmpfs -o mode=755 none /var && mkdir /var/empty && exec "$@"'
        )
        super().__init__(["unshare", "--net", "--mount", "sh", "-c", script, passwd])
        self.pid = self._holder.pid

    def ip(self, words):
        subprocess.run(self.command(["ip", *words.split()]), check=True)


class Box:
    """`laptop` knows it as `kiln`. `local` is the same user, at the box's own keyboard."""

    def __init__(self, folder):
        self.home, laptop_home = folder / "box", folder / "laptop"
        self._far, self._near = _Machine(self.home), _Machine(laptop_home)
        self._far.ip(f"link add wire type veth peer name wire netns {self._near.pid}")
        for machine, address in ((self._far, ADDRESS), (self._near, "192.0.2.2")):
            machine.ip(f"address add {address}/24 dev wire")
            machine.ip("link set wire up")
        self.laptop = Laptop(laptop_home, self._near)
        self.local = Laptop(self.home, self._far, _SETTINGS)
        self.local.state = self.home / ".local/state/onggi"
        del self.local.env["ONGGI_HOME"]
        (self.home / ".local/bin").mkdir(parents=True)
        (self.home / ".local/bin/onggi").symlink_to(INSTALLED)

        ssh = laptop_home / ".ssh"
        host_key = _new_key(folder / "host_key")
        (self.home / ".ssh/authorized_keys").write_text(_new_key(ssh / "id_ed25519"))
        (ssh / "known_hosts").write_text(f"[{ADDRESS}]:{PORT} {host_key}")
        (ssh / "config").write_text(f"Host kiln\nHostName {ADDRESS}\nPort {PORT}\nUser {USER}\n")
        self._log = folder / "sshd.log"
        self._log.touch()
        options = {
            "ListenAddress": f"{ADDRESS}:{PORT}",
            "HostKey": folder / "host_key",
            "PidFile": "none",
            "StrictModes": "no",
            "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no",
            "SetEnv": " ".join(f"{name}={value}" for name, value in _SETTINGS.items()),
        }
        command = [SSHD, "-D", "-f", "/dev/null", "-E", self._log]
        command += [f"-o{name}={value}" for name, value in options.items()]
        self._sshd = subprocess.Popen(self._far.command(command), stdin=subprocess.DEVNULL)
        eventually(lambda: "listening" in self._log.read_text() or self._sshd.poll() is not None)
        assert self._sshd.poll() is None, self._log.read_text()

    def logins(self):
        return self._log.read_text().count("Accepted publickey")

    @contextlib.contextmanager
    def cut_off(self):
        """The wire is out, and meanwhile the box gives up on every ssh login."""
        self._near.ip("link set wire down")
        self._end_logins()
        try:
            yield
        finally:
            self._near.ip("link set wire up")

    def close(self):
        self.laptop.end_relays()  # or one could log in again
        self._end_logins()
        self._sshd.terminate()
        self._sshd.wait()
        self.local.close()
        for link in Path(f"/tmp/onggi-{os.geteuid()}").glob("*"):
            if link.resolve().is_relative_to(self.home.parent):
                link.unlink()
        self._far.close()
        self._near.close()

    def _end_logins(self):
        for process in list(_descendants(self._sshd.pid)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)


def _new_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_suffix(".pub").read_text()


def _descendants(parent):
    listed = subprocess.run(["ps", "-o", "pid=", "--ppid", str(parent)], capture_output=True)
    for child in map(int, listed.stdout.split()):
        yield child
        yield from _descendants(child)
