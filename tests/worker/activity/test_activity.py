"""What the worker takes for work, on real terminals and processes."""

import asyncio
import contextlib
import itertools
import os
import shlex
import signal
import socket
from pathlib import Path

import asyncssh
import pytest

from tests.support import pi
from tests.support.waiting import eventually
from tests.worker.keeper_harness import Connection, descendants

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

LISTEN = "import socket; s = socket.create_server(('127.0.0.1', 0))"
NODE_SERVER = "require('http').createServer().listen(0, '127.0.0.1')"
ROWS = "setInterval(() => require('fs').appendFileSync('rows', 'row'), 1000)"
# Each waits for a time in a way of its own, and uses no CPU.
TIMERS = {
    "asyncio": "import asyncio; asyncio.run(asyncio.sleep(999))",
    "event": "import threading; threading.Event().wait(999)",
    "thread": "import threading; threading.Timer(999, print).start()",
    "select": "import select; select.select([], [], [], 999)",
    "alarm": "import signal as s; s.signal(s.SIGALRM, print); s.alarm(999); s.pause()",
    "timerfd": "import ctypes as c, os; l = c.CDLL(None); t = l.timerfd_create(1, 0); "
    "l.timerfd_settime(t, 0, (c.c_long * 4)(0, 0, 999, 0), None); os.read(t, 8)",
    "query": "import select, socket; a, b = socket.socketpair(); select.select([a], [], [])",
    "query over TCP": f"{LISTEN}; c = socket.create_connection(s.getsockname()); a = s.accept(); "
    "s.close(); import selectors as e; w = e.EpollSelector(); w.register(c, 1); w.select()",
    "a server's thread": f"{LISTEN}; import threading, time; "
    "threading.Thread(target=time.sleep, args=[999]).start(); s.accept()",
}


@pytest.fixture
def start(sandbox):
    name = next(NAMES)

    def start(command):
        sandbox.create(name, command)
        return sandbox.attach(name)

    yield start
    sandbox.call("delete_session", name=name)
    for pid in programs(sandbox):  # An agent's child has a session of its own.
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.fixture(scope="module", autouse=True)
def node(sandbox):
    (sandbox.home / "node").symlink_to(pi.installed() / "bin/node")


def programs(sandbox):
    ours = {sandbox.pid_of("onggi_worker"), sandbox.pid_of("onggi_worker.ssh")}
    return sorted(set(descendants(sandbox.keeper)) - ours)


def holds(sandbox):
    """Without brief use, whose marks these tests share with others on the machine."""
    return [each for each in sandbox.call("activity")["holds"] if each.startswith("the ")]


def background(*command):
    return f"set -m; {shlex.join(command)} </dev/null >/dev/null 2>&1 & echo ready; read"


def holds_at_rest(sandbox):
    """What holds it once its programs have started, and are all asleep."""

    def look():
        with contextlib.suppress(OSError):  # One has just gone.
            rested, found = rests(), holds(sandbox)
            return rested and rests() and not any("busy" in each for each in found) and [found]

    def rests():
        tasks = (each for pid in programs(sandbox) for each in Path(f"/proc/{pid}/task").iterdir())
        return all((each / "stat").read_text().split()[2] == "S" for each in tasks)

    return eventually(look)[0]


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
        agent("PIPE", "./node", "-e", "process.stdin.resume(); setInterval(() => {}, 5000)"),
        background("python3", "-m", "http.server", "--bind", "127.0.0.1", "0"),
        background("./node", "-e", NODE_SERVER),
        background("./node", "-e", f"child_process.spawn('./node', ['-e', {NODE_SERVER!r}])"),
        background(
            "python3", "-c", f"{LISTEN}; import os; os.fork() or s.close(); {TIMERS['event']}"
        ),
        background("ssh-agent", "-D", "-a", "agent.sock"),
    ],
)
def test_waiting_for_input_or_for_clients_is_not_work(sandbox, start, command):
    start(command).until("ready")
    eventually(lambda: not holds_at_rest(sandbox))


@pytest.mark.parametrize(
    ("command", "program"),
    [
        *(pytest.param(background("python3", "-c", v), "python3", id=k) for k, v in TIMERS.items()),
        pytest.param(background("./node", "-e", ROWS), "node", id="node"),
        pytest.param(agent("PIPE", "python3", "-c", TIMERS["asyncio"]), "python3", id="an agent's"),
    ],
)
def test_a_job_that_waits_on_a_timer_holds_it_awake(sandbox, start, command, program):
    start(command).until("ready")
    assert holds_at_rest(sandbox) == [f"the command {program}"]


@pytest.mark.parametrize(("script", "held"), [("nodemon.js", False), ("nightly.js", True)])
def test_a_timer_beside_a_server_counts_unless_it_is_a_launchers(sandbox, start, script, held):
    server = f"{NODE_SERVER}; require('fs').writeFileSync('{script}.up', '')"
    launch = f"require('child_process').spawn('./node', ['-e', {server!r}])"
    (sandbox.home / script).write_text(f"{launch}; setInterval(() => {{}}, 8000)")
    start(background("./node", script))
    eventually((sandbox.home / f"{script}.up").exists)
    eventually(lambda: holds_at_rest(sandbox) == ["the command node"] * held)


def test_a_server_whose_timer_writes_rows_holds_it_awake(sandbox, start):
    start(background("./node", "-e", f"{NODE_SERVER}; {ROWS}")).until("ready")
    rows = sandbox.home / "rows"
    rows.write_text("")
    eventually(lambda: holds(sandbox) and rows.read_text().count("row") >= 7)


def test_what_a_stop_would_end_is_named_without_its_arguments(sandbox, start):
    (sandbox.home / "job.py").write_text("import subprocess; subprocess.run(['sleep', '999'])")
    server = "python3 -m http.server --bind 127.0.0.1 0"
    start(f"set -m; python3 job.py a-key & {server} & sleep 888 & read")
    expected = ["python3 http.server", "python3 job.py", "sleep"]
    eventually(lambda: sorted(sandbox.call("activity")["processes"]) == expected)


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
            async with client.create_process("sleep 999; true") as command:
                await reported("the command sleep")
                assert sandbox.call("activity")["processes"] == []
                command.kill()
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
