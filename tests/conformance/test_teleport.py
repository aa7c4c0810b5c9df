"""`/teleport` from start to end, and the terminal that it opens."""

import contextlib
import hashlib
import json
import socket as sockets
import threading
import uuid

import pytest
from websockets.frames import Frame, Opcode
from websockets.sync.client import ClientConnection

from tests.conformance import commands
from tests.conformance.client import GENERATIONS, HOME, Kimchi, moment, session_name, succeeded
from tests.conformance.commands import HARNESS, attached, close_code, how_started, ssh
from tests.conformance.seats import HARNESS_FILES, MODEL_HOST, WORKSPACE
from tests.support.api import read_until
from tests.support.mocks import HttpsMock
from tests.support.repositories import git, make_repository, write_files
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(600)  # It may have to wait its turn for the mirror.

READY = b"kimchi is ready"


def history(cwd, turns=1):
    """Gives its header, and the lines after that."""
    header = {"type": "session", "version": 3, "id": str(uuid.uuid4()), "cwd": str(cwd)}
    header["timestamp"] = "2026-08-21T10:00:00.000Z"
    message = {"role": "assistant", "content": f"김치 in {cwd} " + "x" * 1000}
    entry = {"type": "message", "id": "a", "message": message}
    note = {"type": "custom_message", "id": "b", "content": "handed off"}
    rest = (json.dumps(entry, ensure_ascii=False) + "\n") * turns + json.dumps(note) + "\n"
    return header, rest.encode()


def as_file(header, rest):
    return json.dumps(header).encode() + b"\n" + rest


@contextlib.contextmanager
def terminal_session(worker, history=None, **request):
    name = session_name("pty")
    succeeded(worker.create_session(name, history, agentMode="PTY", **request))
    yield name
    worker.call("DELETE", f"session/{name}")


@pytest.fixture(scope="module", autouse=True)
def pinged(worker):
    """A socket that stays silent while the other tests run."""
    event = threading.Event()

    class Watchful(ClientConnection):
        def process_event(self, received):
            if isinstance(received, Frame) and received.opcode is Opcode.PING:
                event.set()
            super().process_event(received)

    with terminal_session(worker) as name, attached(worker, name, create_connection=Watchful):
        yield event


@pytest.mark.parametrize("generation", GENERATIONS)
def test_the_tree_and_the_conversation_arrive_and_resume(seat, generation, tmp_path):
    root = make_repository(tmp_path / generation, {"kept": "1", "gone": "", ".env": "committed"})
    write_files(root, {"kept": "2", "node_modules/a/김 치.js": "new", "debug.log": ""})
    (root / "gone").unlink()
    git(root, "pack-refs", "--all")  # leaves .git/refs with no file, so the client omits it
    header, rest = history(root, turns=4000)
    worker, name, created = commands.teleport(
        Kimchi(seat, generation),
        WORKSPACE.upper(),
        root,
        as_file(header, rest),
        ("git.test", "FAKE"),
    )
    cwd = f"{HOME}/{generation}"
    assert (worker.id, created["cwd"].rstrip("/")) == (seat.worker.id, cwd)
    with attached(worker, name) as socket:
        read_until(socket, READY)
        # A listing repeats what was last known while the worker is slow.
        session = eventually(lambda: (it := worker.sessions()[name])["clientConnected"] and it)
    expected = {"agentMode": "PTY", "alive": True, "clientConnected": True, "finishedAt": None}
    expected |= {"agentRunning": False, "connectedThroughBridge": False}
    assert {field: session[field] for field in expected} == expected
    assert moment(session["startedAt"]) <= moment(session["lastActivityAt"])

    started = how_started(worker, cwd)
    flag, file = started["argv"]
    assert (flag, started["cwd"]) == ("--session", cwd)
    assert not file.startswith(f"{cwd}/")
    assert started["header"] == header | {"cwd": started["header"]["cwd"]}
    assert started["rest"] == hashlib.sha256(rest).hexdigest()

    script = f"test -w {file} && cd {cwd} && git status --short && git log --format=%H"
    script += f" && git config user.name && cat .env ~/{HARNESS}/themes/jar.json"
    (root / "debug.log").unlink()
    at_home = git(root, "status", "--short") + git(root, "log", "--format=%H")
    theme = HARNESS_FILES["themes/jar.json"]
    assert ssh(worker, script).stdout == f"{at_home}{commands.AUTHOR['name']}\ncommitted{theme}"
    succeeded(worker.call("DELETE", f"session/{name}"))


def test_kimchi_starts_configured_and_reaches_its_model_with_the_users_key(seat, worker, tmp_path):
    assert seat.env.get("KIMCHI_API_KEY", seat.key) == seat.key  # so the laptop's model login holds
    with terminal_session(worker, yolo=True) as name, attached(worker, name) as socket:
        read_until(socket, READY)
        started = how_started(worker, name)
        assert (started["argv"], started["cwd"]) == (["--yolo"], f"{HOME}/{name}")
        assert seat.key not in json.dumps(started)
        env, config = started["env"], started["config"]
        expected = {
            "HOME": HOME,
            "USER": "sandbox",
            "KIMCHI_SANDBOX": "1",
            "TERM": "xterm-256color",
        }
        expected |= {"KIMCHI_API_KEY": config["apiKey"], "KIMCHI_NO_UPDATE_CHECK": "1"}
        assert {variable: env.get(variable) for variable in expected} == expected
        assert "UTF-8" in env["LANG"]
        assert (started["mode"], config["onboarding"]) == (0o600, {"hideSessionModeDialog": True})
        assert config["llmEndpoint"] == f"https://{MODEL_HOST}"

        paths = ["/v1/models/metadata?include_in_cli=true", "/openai/v1/chat/completions"]
        urls = " ".join(f"'{config['llmEndpoint']}{path}'" for path in paths)
        with HttpsMock(seat.network, MODEL_HOST, tmp_path, trusted=True) as model:
            ssh(worker, f"curl -fsS -H 'Authorization: Bearer {config['apiKey']}' {urls}")
    assert model.paths == paths
    assert {each.headers["Authorization"] for each in model.requests} == {f"Bearer {seat.key}"}


@pytest.mark.one_runtime
def test_each_later_session_has_the_gateway_too(worker):
    for _ in range(2):
        with terminal_session(worker) as name, attached(worker, name) as socket:
            read_until(socket, READY)
            assert how_started(worker, name)["config"]["llmEndpoint"] == f"https://{MODEL_HOST}"


def test_a_refused_connection_names_the_command_that_allows_it(worker):
    told = ssh(worker, "curl -s http{,s}://unlisted.conformance.test").stdout
    assert told.count("egress allow") == 2, told


@pytest.mark.one_runtime
def test_a_session_keeps_its_request_and_its_name_until_it_is_deleted(worker):
    request = {"tags": {"parent_session_id": "p"}, "details": {"tools": {"autoDetect": True}}}
    with terminal_session(worker, unheardOf=1, **request) as name:
        assert worker.create_session(name, agentMode="PTY").status_code == 409
        session = worker.session(name)
        assert (session["tags"], session["cwd"]) == (request["tags"], f"{HOME}/{name}")
        assert (session["yolo"], session["clientConnected"]) == (False, False)
        status = worker.call("GET", "status").json()
        assert status["sessionStatus"][name]["alive"]
        assert moment(status["lastActivityAt"])
        with attached(worker, name) as socket:
            read_until(socket, READY)
            succeeded(worker.call("DELETE", f"session/{name}"))
            assert close_code(socket) == 4003
    assert worker.call("GET", f"session/{name}").status_code == 404
    assert name not in worker.sessions()
    with worker.connect(name) as socket:
        assert close_code(socket) == 4003
    script = f"cat ~/started-in-{name}.json && test -d {name}"
    assert json.loads(ssh(worker, script).stdout)["argv"] == []


def test_the_terminal_is_resized_survives_a_lost_link_and_is_taken_over(worker):
    with terminal_session(worker) as name:
        with attached(worker, name) as first:
            assert first.subprotocol is None
            read_until(first, READY)
            for piece in (b"size\r\xea\xb9", b"\x80\r"):
                first.send(piece)
            seen = read_until(first, "heard '김'".encode())
            assert b"size is 120x35" in seen
            assert b"RESIZE" not in seen
            first.socket.shutdown(sockets.SHUT_RDWR)
        eventually(lambda: not worker.session(name)["clientConnected"])

        with worker.connect(name) as second:
            second.send(b"typed while away\r")  # the client flushes that ahead of its size
            second.send(b"\x1b[RESIZE:90;30]")
            second.send(b"size\r")
            seen = read_until(second, b"size is 90x30")
            assert b"heard 'typed while away'" in seen
            # The client keeps its old screen, and answers no query.
            wiped = seen.partition(READY)[0]
            assert b"\x1bc" in wiped or b"\x1b[2J" in wiped
            assert b"\x1b[6n" not in seen
            assert b"\x1b[c" not in seen

            with attached(worker, name) as third:
                read_until(third, b"size is 90x30")
                assert close_code(second) == 4002
                eventually(lambda: worker.session(name)["clientConnected"])
                third.send(b"quit\r")
                assert close_code(third) == 4003
        assert moment(eventually(lambda: worker.session(name)["finishedAt"]))
        assert not worker.session(name)["alive"]


@pytest.mark.one_runtime
def test_a_resumed_agents_turn_shows_as_running(worker):
    def running():
        status = worker.call("GET", "status").json()
        return status["sessionStatus"][name]["agentRunning"] and status["anyAgentRunning"]

    uploaded = as_file(*history("/laptop/jar"))
    with terminal_session(worker, uploaded) as name, attached(worker, name) as socket:
        read_until(socket, READY)
        assert not running()
        socket.send(b"work\r")
        eventually(running)
        socket.send(b"rest\r")
        eventually(lambda: not running())


@pytest.mark.one_runtime
def test_the_server_pings_since_the_client_never_does(pinged):
    assert pinged.wait(60)
