"""What the worker takes for work, on real terminals and processes."""

import asyncio
import contextlib
import itertools
import socket

import asyncssh
import pytest

from tests.support.waiting import eventually
from tests.worker.keeper_harness import Connection

NAMES = (f"tab-{number}" for number in itertools.count())
# Takes single keys, as an agent does, after starting one child.
AGENT = """
import os, subprocess as s, sys, tty
tty.setraw(0)
s.Popen(sys.argv[2:], stdin=getattr(s, sys.argv[1]), stdout=s.PIPE, start_new_session=True)
print("ready", flush=True)
os.read(0, 1)
"""
BLOCK = 'print("ready"); import select; select.select([], [], [])'
WRITE = "import os, select\nwhile True: os.write(1, bytes(2**16)); select.select([], [], [], 0.1)"


@pytest.fixture
def start(sandbox):
    name = next(NAMES)

    def start(command):
        sandbox.create(name, command)
        return sandbox.attach(name)

    yield start
    sandbox.call("delete_session", name=name)


def holds(sandbox):
    """Without brief use, whose marks these tests share with others on the machine."""
    return [each for each in sandbox.call("activity")["holds"] if each.startswith("the ")]


def agent(*arguments):
    return ["python3", "-c", AGENT, *arguments]


@pytest.mark.parametrize(
    ("command", "hold"),
    [
        ("echo ready; sleep 999", "the command sleep"),
        (["python3", "-c", BLOCK], "the command python3"),
        ("set -m; sleep 999 & echo ready; read", "the command sleep"),
        ("set -m; md5sum /dev/zero & echo ready; read", "the busy process md5sum"),
        (f"set -m; python3 -c '{WRITE}' >/dev/null & echo ready; read", "the busy process python3"),
        (agent("DEVNULL", "python3", "-c", BLOCK), "the command python3"),
    ],
)
def test_work_holds_a_workspace_awake(sandbox, start, command, hold):
    start(command).until("ready")
    eventually(lambda: hold in holds(sandbox))


@pytest.mark.parametrize(
    "command",
    [
        "PS1=ready exec bash --norc",
        "PS1=ready exec sh",
        "echo ready; cat",
        f"set -m; python3 -c '{BLOCK}' & read",
        agent("PIPE", "cat"),
    ],
)
def test_waiting_for_input_or_for_clients_is_not_work(sandbox, start, command):
    start(command).until("ready")
    eventually(lambda: not holds(sandbox))


def test_looking_takes_no_input(sandbox, start):
    watcher = start("echo ready; until [ -e go ]; do sleep 0.05; done; read word; echo got-$word")
    watcher.until("ready")
    watcher.send(b"ahead\n")
    watcher.until("ahead")
    assert holds(sandbox)
    (sandbox.home / "go").touch()
    watcher.until("got-ahead")


def test_ssh_counts_for_its_commands_and_traffic(sandbox, network):
    async def echo(reader, writer):
        with contextlib.closing(writer):
            async for line in reader:
                writer.write(line)

    async def reported(hold):
        await asyncio.to_thread(eventually, lambda: hold in sandbox.call("activity")["holds"])

    async def scenario():
        options = {"known_hosts": None, "client_keys": None, "agent_path": None, "config": None}
        link = Connection(sandbox.ssh_path).socket
        async with asyncssh.connect(sock=link, username="sandbox", **options) as client:
            async with client.create_process("exec cat") as command:
                await reported("cat, run over SSH")
                command.stdin.write_eof()
                await command.wait()
            async with client.start_sftp_client() as files:
                sandbox.call("activity")
                while "traffic over SSH" not in sandbox.call("activity")["holds"]:
                    await files.listdir()
            async with await asyncio.start_server(echo, sock=listener):
                reader, writer = await client.open_connection(*listener.getsockname())
                sandbox.call("activity")
                while "traffic over SSH" not in sandbox.call("activity")["holds"]:
                    writer.write(b"line\n")
                    assert await reader.readline() == b"line\n"
                writer.close()

    with network.entered():
        listener = socket.create_server(("127.0.0.1", 0))
    asyncio.run(scenario())
