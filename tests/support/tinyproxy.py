"""A real proxy in the test network, which may know names that nobody else there does."""

import base64
import re
import socket
import subprocess

from tests.support.waiting import eventually

USER, PASSWORD = "me", "pr0xy-passw0rd"
TOKEN = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()


class Tinyproxy:
    def __init__(
        self, network, directory, *, address=None, hosts=None, only_443=False, only=(), lean=False
    ):
        """`hosts` is all that it can resolve. `only` lists the hosts that it lets through.

        A `lean` one asks for no login and logs no requests, each line of which it would fsync.
        """
        self.address, self.port = address or network.next_address(), 3128
        self.url = f"http://{USER}:{PASSWORD}@{self.address}:{self.port}"
        folder = directory / f"tinyproxy-{self.address}"
        folder.mkdir()
        self._log = folder / "log"
        lines = [f"Listen {self.address}", f"Port {self.port}"]
        lines += [f"BasicAuth {USER} {PASSWORD}"] * (not lean)
        lines += [f'LogFile "{self._log}"', "Timeout 600", "MaxClients 100"]
        lines += ["LogLevel Critical" if lean else "LogLevel Connect"]
        lines += ["ConnectPort 443"] * only_443
        if only:
            (folder / "filter").write_text("".join(f"^{host}$\n" for host in only))
            lines += [f'Filter "{folder}/filter"', "FilterDefaultDeny Yes"]
        (folder / "conf").write_text("\n".join(lines) + "\n")
        (folder / "hosts").write_text("".join(f"{a} {name}\n" for name, a in (hosts or {}).items()))
        script = 'mount --bind "$0/hosts" /etc/hosts && exec tinyproxy -d -c "$0/conf"'
        argv = ["unshare", "--mount", "sh", "-c", script, folder]
        self._process = subprocess.Popen(network.command(argv))

        def listens():
            with network.entered(), socket.socket() as probe:
                return probe.connect_ex((self.address, self.port)) == 0

        eventually(listens)

    @property
    def requests(self):
        """Such as `CONNECT a.test:443`."""
        return re.findall(r"Request \(file descriptor \d+\): (\S+ \S+)", self._log.read_text())

    def close(self):
        self._process.kill()
        self._process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
