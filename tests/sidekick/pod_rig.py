"""A pod with no cluster: a fenced network namespace, joined by a veth pair to one for its peers."""

import contextlib
import ctypes
import json
import os
import signal
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from onggi_common.channel.calls import VERSION
from onggi_common.channel.framing import encode
from onggi_sidekick.pod import CHANNEL_PORT, SIDEKICK_UID
from tests.sidekick.rig import read_all
from tests.support.network import Network
from tests.support.waiting import eventually
from tests.worker.keeper_harness import children

POD = {4: "10.9.0.2", 6: "fd09::2"}
PEER = {4: "10.9.0.1", 6: "fd09::1"}
OTHER_PEER = "10.9.0.3"
WORKLOAD_UID = 1000

_SUPERVISE = """
import pathlib, sys
from onggi_sidekick.pod.supervisor import supervise
supervise(*map(pathlib.Path, sys.argv[1:]))
"""


def issue(directory, name, purpose=None, authority="ca"):
    """Writes NAME.crt and NAME.key. With no purpose, they are an authority's."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    request += f" -subj /CN={name} -out {name}.crt -keyout {name}.key"
    if purpose:
        request += f" -CA {authority}.crt -CAkey {authority}.key -addext basicConstraints=CA:FALSE"
        request += f" -addext extendedKeyUsage={purpose}"
    subprocess.run(request.split(), cwd=directory, check=True, capture_output=True)


def run_in(network, *argv, script=None):
    done = subprocess.run(
        network.command(argv), input=script, text=True, check=True, stdout=subprocess.PIPE
    )
    return done.stdout


class Pod:
    def __init__(self, directory, versions):
        self.directory = directory
        for name in ("inside", "outside", "state", "memory"):
            (directory / name).mkdir()
        self.inside, self.outside = Network(directory / "inside"), Network(directory / "outside")
        self._sockets = contextlib.ExitStack()
        self._wire(versions)
        issue(directory, "ca")
        issue(directory, "tls", "serverAuth")
        issue(directory, "controller", "clientAuth")
        self.fence()
        self.start()

    def _wire(self, versions):
        with self.outside.entered(), open("/proc/thread-self/ns/net") as outside:
            path = f"/proc/{os.getpid()}/fd/{outside.fileno()}"
            run_in(self.inside, *f"ip link add eth0 type veth peer name eth0 netns {path}".split())
        for network, addresses in ((self.outside, PEER), (self.inside, POD)):
            script = "link set eth0 up\n"
            for version in versions:
                length = "24" if version == 4 else "64 nodad"
                script += f"address add {addresses[version]}/{length} dev eth0\n"
                if network is self.inside:
                    script += f"route add default via {PEER[version]}\n"
            if network is self.outside:
                script += f"address add {OTHER_PEER}/24 dev eth0\n"
            run_in(network, "ip", "-batch", "-", script=script)

    def fence(self):
        run_in(self.inside, sys.executable, "-I", "-m", "onggi_sidekick.pod.fence")

    def start(self):
        # The capability lets it read an interpreter in a private home, and means nothing to nft.
        become = f"setpriv --reuid {SIDEKICK_UID} --regid {SIDEKICK_UID} --clear-groups"
        become += " --inh-caps +dac_override --ambient-caps +dac_override"
        folders = [self.directory / name for name in ("state", "memory", "")]
        program = [sys.executable, "-BIc", _SUPERVISE, *folders]
        with (self.directory / "errors").open("a") as errors:
            self.supervisor = subprocess.Popen(
                self.inside.command([*become.split(), *program]),
                stderr=errors,
                env=os.environ | {"ONGGI_NODE_IPS": f"{OTHER_PEER},fd09::3"},
            )
        self.sidekick()

    def sidekick(self):
        return eventually(lambda: children(self.supervisor.pid))[0]

    def stop(self):
        self.supervisor.send_signal(signal.SIGTERM)
        assert self.supervisor.wait() == 0

    def close(self):
        self.stop()
        self.close_sockets()
        self.inside.close()
        self.outside.close()
        errors = (self.directory / "errors").read_text().splitlines()
        assert set(errors) <= {"The sidekick ended with status -9."}

    def close_sockets(self):
        self._sockets.close()

    def socket(self, address, kind=socket.SOCK_STREAM, uid=WORKLOAD_UID, network=None):
        """A socket for the family of `address`; the workload's unless told otherwise."""
        family = socket.AF_INET6 if ":" in address else socket.AF_INET

        def make():
            with (network or self.inside).entered():
                ctypes.CDLL(None).setfsuid(uid)  # this thread's alone, and what a socket is given
                return socket.socket(socket.AF_UNIX if address[0] == "\0" else family, kind)

        with ThreadPoolExecutor(1) as thread:
            sock = self._sockets.enter_context(thread.submit(make).result())
        sock.settimeout(60)
        return sock

    def connect(self, address, port, **options):
        sock = self.socket(address, **options)
        sock.connect((address, port))
        return sock

    def listen(self, address, port=None, **options):
        sock = self.socket(address, **options)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind(address if port is None else (address, port))
        sock.listen()
        return sock

    def accept(self, listener):
        sock = self._sockets.enter_context(listener.accept()[0])
        sock.settimeout(60)
        return sock

    def dial(self, service, identity="controller", address=None, newest=ssl.TLSVersion.TLSv1_3):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.maximum_version = False, newest
        tls.load_verify_locations(self.directory / "ca.crt")
        if identity:
            tls.load_cert_chain(*(self.directory / f"{identity}.{end}" for end in ("crt", "key")))
        tls.set_alpn_protocols([service])
        sock = self.connect(address or POD[4], CHANNEL_PORT, network=self.outside)
        return self._sockets.enter_context(tls.wrap_socket(sock))

    def call(self, operation, address=None, **arguments):
        with self.dial("sidekick", address=address) as channel:
            request = {"version": VERSION, "operation": operation, "arguments": arguments}
            channel.sendall(encode(request))
            return json.loads(read_all(channel)[5:])["result"]
