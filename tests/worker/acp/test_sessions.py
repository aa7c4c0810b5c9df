"""ACP sessions and Kimchi's activity feed, in a real worker."""

import json
import sys
from pathlib import Path

import pytest

from onggi_common.channel.calls import CallError
from onggi_common.channel.lines import MAX_LINE_BYTES, PIECE_BYTES
from onggi_worker.acp.calls import MAX_SESSIONS
from tests.support import acp_agent
from tests.support.waiting import eventually
from tests.worker.keeper_harness import Connection, children

AGENT = [sys.executable, "-I", acp_agent.__file__]


class Editor(Connection):
    held, sent, session = b"", 0, None

    def tell(self, method, **params):
        params |= {"sessionId": self.session, "cwd": "/app"}
        self.send(
            json.dumps({"id": self.sent, "method": method, "params": params}).encode() + b"\n"
        )
        self.sent += 1

    def next(self):
        while b"\n" not in self.held:
            if not isinstance(item := self.receive(), bytes):
                return item
            self.held += item
        line, _, self.held = self.held.partition(b"\n")
        return json.loads(line)

    def response(self):
        """With the texts that came before it."""
        texts = []
        while (message := self.next()).get("method") == "session/update":
            texts.append(message["params"]["update"]["content"]["text"])
        return message, texts

    def prompt(self, text):
        self.tell("session/prompt", prompt=[{"type": "text", "text": text}])


def attach(sandbox, name, session=None, command=AGENT):
    editor = sandbox.open("attach_acp", Editor, name=name, cwd=name, command=command)
    editor.result()
    editor.session = session
    if not session:
        editor.tell("session/new")
        editor.session = editor.response()[0]["result"]["sessionId"]
    return editor


def replay(sandbox, name, session):
    editor = attach(sandbox, name, session)
    editor.tell("session/load")
    return editor.response()[1]


def test_a_detached_turn_is_drained_and_its_questions_are_turned_down(sandbox):
    editor = attach(sandbox, "alone")
    editor.prompt("permission\nflood 3000\nnoise\npermission\nfs /etc/hosts\nterminal")
    assert editor.next()["method"] == "session/request_permission"
    editor.close()
    eventually(lambda: sandbox.status("alone")["finishedAt"])
    assert replay(sandbox, "alone", editor.session)[1:] == [
        *["permission: cancelled"] * 2,
        "fs: refused",
        "terminal: refused",
    ]


def test_a_client_that_reads_nothing_is_replaced_and_the_turn_goes_on(sandbox):
    stuck = attach(sandbox, "stuck")
    stuck.prompt("flood 5000\nwait go")
    stuck.next()
    fresh = attach(sandbox, "stuck", stuck.session)
    (sandbox.home / "stuck/go").touch()
    assert fresh.response()[0]["result"] == {"stopReason": "end_turn"}
    assert stuck.response()[0] == {"type": "takenOver"}


def test_a_dead_agent_fails_its_turn_although_its_child_holds_the_pipes(sandbox):
    editor = attach(sandbox, "dies", command=["sh", "-c", 'sleep 999 & exec "$@"', "sh", *AGENT])
    editor.prompt("cwd\ndie")
    error = editor.response()[0]["error"]["message"]
    assert error == "the agent ended with status 3: the agent was told to die"
    assert editor.next()["type"] == "agentEnded"
    status = sandbox.status("dies")
    assert (status["agentRunning"], status["exitCode"]) == (False, 3)
    assert status["finishedAt"]
    assert replay(sandbox, "dies", editor.session)[-1] == str(sandbox.home / "dies")


def test_an_update_past_the_limit_is_skipped_and_a_request_past_it_is_refused(sandbox):
    editor = attach(sandbox, "long")
    editor.prompt(f"huge {MAX_LINE_BYTES // 2}")
    assert editor.response() == (
        {"jsonrpc": "2.0", "id": 1, "result": {"stopReason": "end_turn"}},
        [],
    )
    for _ in range(MAX_LINE_BYTES // PIECE_BYTES + 1):
        editor.send(b"x" * PIECE_BYTES)
    assert editor.next() == {"type": "overlong"}
    sandbox.call("delete_session", name="long")


def test_a_restarted_worker_leaves_no_agent_behind_and_says_that_the_turn_was_lost(sandbox):
    answered = attach(sandbox, "answered")
    answered.prompt("hello")
    answered.response()
    editor = attach(sandbox, "restart", command=["sh", "-c", '"$@"; exec sleep 999', "sh", *AGENT])
    editor.prompt("wait never")
    editor.next()
    agents = children(sandbox.pid_of("onggi_worker"))
    sandbox.kill_worker()
    eventually(lambda: not any(Path(f"/proc/{pid}").exists() for pid in agents))
    assert sandbox.status("restart")["exitCode"] == 137
    assert replay(sandbox, "restart", editor.session) == ["wait never", "waiting"]
    assert sandbox.status("restart")["finishedAt"]
    assert sandbox.status("restart")["exitCode"] == 137
    sandbox.call("delete_session", name="restart")
    assert sandbox.status("restart") is None
    assert sandbox.status("answered") is None


@pytest.mark.parametrize(
    ("launch", "words"),
    [({"command": ["absent"]}, "cannot run 'absent'"), ({"agent": "nobody"}, "no agent named")],
)
def test_an_agent_that_cannot_start_leaves_no_session(sandbox, launch, words):
    with pytest.raises(CallError, match=words):
        sandbox.call("create_acp", name="bad", cwd="bad", **launch)
    assert sandbox.status("bad") is None


def test_at_the_limit_the_longest_idle_agent_makes_room_and_a_busy_one_stays(sandbox):
    busy = attach(sandbox, "busy")
    busy.prompt("wait never")
    busy.next()
    busy.close()
    for number in range(MAX_SESSIONS):
        sandbox.call("create_acp", name=f"idle-{number}", cwd="idle", command=["cat"])
    assert sandbox.status("busy")["agentRunning"]
    assert sandbox.status("idle-0") is None
    assert sandbox.status(f"idle-{MAX_SESSIONS - 1}")


FEED = """
import os, socket, sys
os.makedirs("/tmp/kimchi", exist_ok=True)
server, path = socket.socket(socket.AF_UNIX), f"/tmp/kimchi/{os.urandom(8).hex()}.sock"
server.bind(path)
server.listen()
listeners = [server.accept()[0] for _ in range(2)]
os.unlink(path)
print("followed")
for line in sys.stdin:
    for each in listeners:
        try:
            each.sendall(b'noise\\n{"type": "%s"}\\n' % line.strip().encode())
        except OSError:
            pass
"""


def test_the_activity_feed_tells_of_its_own_session_only(sandbox):
    for name, command in (("other", ["cat"]), ("feed", [sys.executable, "-c", FEED])):
        sandbox.call(
            "create_session", name=name, cwd=name, command=command, agent="kimchi", cols=80, rows=24
        )
    viewer = sandbox.attach("feed")
    viewer.until("followed")
    for events, working in (
        (b"agent_start\n", True),
        (b"agent_end\n", False),
        (b"subagents:started\n", True),
        (b"subagents:failed\n", False),
    ):
        viewer.send(events)
        eventually(lambda: sandbox.status("feed")["agentRunning"] is working)  # noqa: B023
        assert sandbox.status("other")["agentRunning"] is None


def test_a_turn_is_activity_even_with_nobody_attached(sandbox):
    editor = attach(sandbox, "unwatched")
    assert "the agent in unwatched" not in sandbox.call("activity")["holds"]
    editor.prompt("huge 1\nwait never")
    editor.next()
    editor.close()
    assert "the agent in unwatched" in sandbox.call("activity")["holds"]
    sandbox.call("delete_session", name="unwatched")
    assert "the agent in unwatched" not in sandbox.call("activity")["holds"]
