"""Where the stock client sits: a laptop that has it, logged in, and the server that it uses."""

import functools
import json
import platform
import secrets
import subprocess
import sys
import threading
from pathlib import Path

from tests.conformance.client import Kimchi
from tests.conformance.commands import HARNESS
from tests.support import acp_agent
from tests.support.laptop import embedded_laptop
from tests.support.mirror import Mirror, _archive
from tests.support.repositories import write_files

MODEL_HOST = "model.conformance.test"
WORKSPACE = "Shared Jar"
HARNESS_FILES = {
    "settings.json": '{"theme": "jar"}',
    "keybindings.json": "{}",
    "themes/jar.json": "{}",
    "models.json": '{"providers": {}}',
}
_HERE = Path(__file__).parent
_LAUNCHER = f"""#!/bin/sh
[ -z "$KIMCHI_PROXY_HELPER" ] || exec "$KIMCHI_PROXY_HELPER" ssh-proxy "$2"
cd "{_HERE.parents[1]}" && exec "{sys.executable}" -m tests.conformance.proxy_helper ssh-proxy "$2"
"""


class KimchiMirror(Mirror):
    """Also has a release of the stand-in for `kimchi`."""

    def __init__(self, network):
        super().__init__(network)
        program = "#!/opt/onggi/bin/python\n" + (_HERE / "fake_kimchi.py").read_text()
        files = {"bin/kimchi": program, "share/acp_agent.py": Path(acp_agent.__file__).read_text()}
        name = f"kimchi_linux_{'amd64' if platform.machine() == 'x86_64' else 'arm64'}.tar.gz"
        path = f"/getkimchi/kimchi/releases/download/v1.1.37/{name}"
        url, date = f"https://github.com{path}", "2025-01-01T00:00:00Z"
        release = {"tag_name": "v1.1.37", "draft": False, "prerelease": False}
        release |= {"created_at": date, "published_at": date}
        release["assets"] = [{"name": name, "url": url, "browser_download_url": url}]
        releases = "/api/repos/getkimchi/kimchi/releases"
        self.files |= {f"/github{path}": _archive(files), releases: json.dumps([release]).encode()}
        for each in ("latest", "tags/v1.1.37"):
            self.files[f"{releases}/{each}"] = json.dumps(release).encode()


def local_host(home, network):
    """A machine whose controller installs `kimchi` from its usual source."""
    host = embedded_laptop(home, network)
    host.env.pop("ONGGI_KIMCHI_PACKAGE", None)
    host.env["ONGGI_MODEL_HOST"] = MODEL_HOST
    return host


class Seat:
    """`key` is the user's Kimchi key: the only one that the client has, and its model's too."""

    ca = None

    def __init__(self, laptop):
        self.laptop, self.network = laptop, laptop.network
        self.key = f"FAKE{secrets.token_hex(24)}"
        files = {f"{HARNESS}/{name}": text for name, text in HARNESS_FILES.items()}
        files |= {
            "bin/kimchi": _LAUNCHER,
            ".config/kimchi/config.json": json.dumps({"apiKey": self.key}),
        }
        write_files(laptop.home, files)
        (laptop.home / "bin/kimchi").chmod(0o755)
        laptop.env["PATH"] += f":{laptop.home}/bin"

    @functools.cached_property
    def worker(self):
        """A ready workspace with `kimchi` in it, for all the tests of this process."""
        with KimchiMirror(self.network):
            worker = Kimchi(self).open(WORKSPACE)
            worker.wait_until_ready()
        return worker


class EmbeddedSeat(Seat):
    def __init__(self, laptop):
        super().__init__(laptop)
        script = 'exports=$("$0" env) && eval "$exports" && env -0'
        command = self.laptop.command(["sh", "-c", script, self.laptop.program])
        listed = subprocess.check_output(command, env=self.laptop.env, text=True)
        self.env = dict(each.split("=", 1) for each in listed.split("\0")[:-1])

    def address_of(self, host):
        return host


class DomainSeat(Seat):
    """Of a server at `address`, with TLS on port 443 and a name for each workspace."""

    def __init__(self, laptop, address):
        super().__init__(laptop)
        self.address, self.ca = address, laptop.env["SSL_CERT_FILE"]
        endpoint = laptop.env["ONGGI_ENDPOINT"].removesuffix(":443")
        self._named, self._naming = {endpoint.removeprefix("https://")}, threading.Lock()
        laptop.run("kimchi-key", "add")
        self.env = {name: text for name, text in laptop.env.items() if "ONGGI" not in name}
        self.env |= {"KIMCHI_REMOTE_ENDPOINT": endpoint, "NODE_EXTRA_CA_CERTS": self.ca}

    def address_of(self, host):
        """The test network's DNS has no wildcards, so it learns each name at its first use."""
        with self._naming:
            if host not in self._named:
                self.network.add_host(host, self.address)
                self._named.add(host)
        return self.address
