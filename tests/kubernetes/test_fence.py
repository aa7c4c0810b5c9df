"""The fence and the memory limit of real pods, on our own node, which enforces no NetworkPolicy."""

import contextlib
import json
import shlex
import socket
from types import SimpleNamespace

import pytest

from onggi_sidekick.pod import CHANNEL_PORT
from tests.support.cluster.networks import NODE_IP
from tests.support.cluster.releases import PORT
from tests.support.mocks import HttpMock, TcpMock
from tests.support.repositories import make_repository
from tests.support.waiting import eventually

PYTHON = "/opt/onggi/bin/python"
DEV_PORT = 3000

# Prints the first line of each answer, or the name of the error.
ASK = """
import socket, sys
for target in sys.argv[1:]:
    host, port = target.split(":")
    try:
        with socket.create_connection((host, port), 60) as sock:
            sock.sendall(b"GET / HTTP/1.1\\r\\nConnection: close\\r\\n\\r\\n")
            print(sock.makefile().readline().strip())
    except OSError as error:
        print(type(error).__name__)
"""
# Runs a session that takes all the memory there is, and prints what the worker says of it.
EXHAUST = """
import asyncio
from onggi_common.channel.calls import Channel
async def call(operation, **arguments):
    channel = Channel(*await asyncio.open_unix_connection("\\0onggi-worker"))
    return await channel.call(operation, arguments)
async def main():
    command = ["tail", "/dev/zero"]
    await call("create_session", name="greedy", cwd=".", command=command, cols=80, rows=24)
    while (sessions := (await call("sessions"))["sessions"])[-1]["alive"]:
        await asyncio.sleep(0.1)
    print([(each["alive"], each["outOfMemory"]) for each in sessions])
asyncio.run(main())
"""
REACHED, REFUSED = "HTTP/1.1 200 OK", "HTTP/1.1 403 Forbidden"


@pytest.fixture(scope="module")
def pods(network, release, laptop):
    """Two workspaces that allow everything, each with a dev server on all of its addresses."""
    files = {"kimchi_workspace.yaml": json.dumps({"egressPolicy": {"denyByDefault": False}})}
    server = [PYTHON, "-m", "http.server", "--protocol=HTTP/1.1", str(DEV_PORT)]

    def start(name):
        directory = make_repository(laptop.home / name, files)
        workspace = laptop.teleport(directory, "--", *server)["workspace"]
        [pod] = release.sandboxes("pods", f"--selector=onggi/workspace={workspace}")

        def enter(container, *argv):
            where = (f"--namespace={release.sandbox_namespace}", f"--container={container}")
            return release.cluster.kubectl("exec", pod["metadata"]["name"], *where, "--", *argv)

        def ask(*targets):
            return enter("workspace", PYTHON, "-c", ASK, *targets).splitlines()

        return SimpleNamespace(id=workspace, ip=pod["status"]["podIP"], enter=enter, ask=ask)

    return start("ours"), start("theirs")


def test_nothing_in_the_cluster_is_in_a_workspaces_reach(pods, network, cluster, release, laptop):
    ours, theirs = pods
    selector = "--selector=app.kubernetes.io/component=controller"
    controller = release.get("pods", selector)["items"][0]["status"]["podIP"]
    api = cluster.get("service", "kubernetes", "--namespace=default")["spec"]["clusterIP"]
    eventually(lambda: theirs.ask(f"{theirs.ip}:{DEV_PORT}") == [REACHED])
    with (
        HttpMock(network, "open.fence.test") as site,
        TcpMock(network, address=NODE_IP) as node,
        network.resolver() as resolver,
    ):
        closed = [
            *(f"{api}:443", "kubernetes.default.svc.cluster.local:443", f"{NODE_IP}:{node.port}"),
            *(f"{controller}:{PORT}", f"{release.host}:{PORT}"),
            *(f"{theirs.ip}:{DEV_PORT}", f"{theirs.ip}:{CHANNEL_PORT}"),
        ]
        *answers, opened, searched = ours.ask(*closed, f"{site.name}:80", "kubernetes.default:443")
        assert (answers, opened, node.connections) == ([REFUSED] * len(closed), REACHED, 0)
        assert searched.startswith("HTTP/1.1 502")
        assert laptop.sh(ours.id, "getent ahostsv4 unasked.test").startswith("198.18.")
        assert not resolver.was_asked("unasked")
    assert ours.ask(f"{ours.ip}:{CHANNEL_PORT}") == ["ConnectionRefusedError"]


def test_another_pod_reaches_nothing_in_a_workspace(pods, network):
    ours, theirs = pods
    eventually(lambda: ours.ask(f"{ours.ip}:{DEV_PORT}") == [REACHED])
    # A sidekick's container stands for any other pod: no fence holds its uid back.
    targets = (f"{ours.ip}:{DEV_PORT}", f"{ours.ip}:{CHANNEL_PORT}")
    dev_server, channel = theirs.enter("sidekick", PYTHON, "-c", ASK, *targets).splitlines()
    assert dev_server == "ConnectionRefusedError"
    assert channel in ("", "ConnectionResetError")
    with network.entered(), socket.socket() as node, pytest.raises(ConnectionRefusedError):
        node.connect((ours.ip, DEV_PORT))


def test_running_out_of_memory_ends_only_the_greedy_session(pods):
    _, theirs = pods
    assert theirs.enter("workspace", PYTHON, "-c", EXHAUST) == "[(True, False), (False, True)]\n"


def test_killing_the_sidekick_or_its_container_opens_nothing(pods, network, laptop):
    ours, _ = pods
    with HttpMock(network, "again.fence.test") as site, TcpMock(network, address=NODE_IP) as node:
        knock = f"while :; do curl -sm1 {NODE_IP}:{node.port} -o /dev/null; sleep 0.1; done"
        laptop.sh(ours.id, f"nohup sh -c {shlex.quote(knock)} >/dev/null 2>&1 &")

        def sidekick():
            """Its start time, which no restart repeats; nothing while the container is down."""
            with contextlib.suppress(AssertionError):
                script = "cut -d' ' -f22 /proc/$(pgrep -P 1)/stat"
                return ours.enter("sidekick", "sh", "-c", script)

        for kill in ("kill -KILL $(pgrep -P 1)", "kill -TERM 1"):
            before = eventually(sidekick)
            with contextlib.suppress(AssertionError):  # The shell may end with its container.
                ours.enter("sidekick", "sh", "-c", kill)
            eventually(lambda before=before: sidekick() not in (None, before))
            eventually(lambda: ours.ask(f"{site.name}:80") == [REACHED])
        assert node.connections == 0
