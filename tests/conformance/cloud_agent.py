"""The stock client's side of a cloud agent: its ACP dialogue, and what it makes of each poll."""

import itertools
import json

from tests.conformance.client import session_name, succeeded
from tests.support.waiting import eventually


class Link:
    """One connection. Its ids start at 0, whatever earlier connections used."""

    def __init__(self, socket):
        self.socket = socket
        self.said, self.strays = [], []
        self._ids, self._responses = itertools.count(), {}
        assert "result" in self.call("initialize", protocolVersion=1)

    def send(self, **message):
        self.socket.send(json.dumps({"jsonrpc": "2.0", **message}) + "\n")

    def ask(self, method, **params):
        number = next(self._ids)
        self._responses[number] = None
        self.send(id=number, method=method, params=params)
        return number

    def call(self, method, **params):
        return self.response(self.ask(method, **params))

    def response(self, number):
        return self.read_until(lambda: self._responses[number])

    def read_until(self, check):
        while not (value := check()):
            frame = self.socket.recv(60)
            if frame.startswith("{"):
                self._take(json.loads(frame))  # so a frame holds one whole line
        return value

    def _take(self, message):
        match message:
            case {"method": "session/request_permission", "id": number}:
                self.send(id=number, result={"outcome": {"outcome": "cancelled"}})
            case {"params": {"update": {"sessionUpdate": "agent_message_chunk"} as update}}:
                self.said.append(update["content"]["text"])
            case {"method": _}:
                pass
            case {"id": number} if number in self._responses:
                assert not self._responses[number], f"a second response to {number}"
                self._responses[number] = message
            case _:
                self.strays.append(message)


class CloudAgent:
    def __init__(self, worker, **request):
        self.worker, self.name = worker, session_name("acp")
        reply = worker.create_session(self.name, agentMode="ACP", yolo=True, **request)
        assert reply.status_code == 201, reply.text
        self.created = reply.json()
        self.cwd, self.conversation = self.created["cwd"], None

    def connect(self):
        return self.worker.connect(self.name)

    def begin(self, socket):
        link = Link(socket)
        new = link.call("session/new", cwd=self.cwd, mcpServers=[])
        self.conversation = new["result"]["sessionId"]
        option = {"sessionId": self.conversation, "configId": "permissions-mode", "value": "yolo"}
        assert "result" in link.call("session/set_config_option", **option)
        return link

    def reattach(self, socket):
        """Gives the link, and the answer to its load."""
        link, meta = Link(socket), {"kimchi/reattachMidTurn": True}
        wanted = {"sessionId": self.conversation, "cwd": self.cwd, "mcpServers": [], "_meta": meta}
        return link, link.call("session/load", **wanted)

    def prompt(self, link, *steps):
        block = {"type": "text", "text": "\n".join(steps)}
        return link.ask("session/prompt", sessionId=self.conversation, prompt=[block])

    def poll(self):
        """A worker that is slow to answer gives 503, after which the client asks again."""

        def answered():
            reply = self.worker.call("GET", f"session/{self.name}")
            return reply.status_code != 503 and reply

        return eventually(answered)

    def state(self):
        return succeeded(self.poll()).json()

    def keeps_its_socket(self):
        state = self.state()
        over = state["finishedAt"] and not state["agentRunning"]
        return state["clientConnected"] and state["alive"] and not over

    def next_move(self, reattached=None):
        """What the client does about one poll after a disconnect: the first rule that fits."""
        reply = self.poll()
        if reply.status_code == 404:
            return "fail"
        if not reply.is_success:
            return "authenticate" if reply.status_code in (401, 403) else "poll"
        state = reply.json()
        if not state["alive"]:
            return "revive, then fail"
        if (state["finishedAt"] and not state["agentRunning"]) or (
            reattached and reattached.strays
        ):
            return "collect"
        if reattached:
            return "poll"
        return "reattach" if state["agentRunning"] else "collect after two minutes"

    def collect(self):
        with self.connect() as socket:
            link, loaded = self.reattach(socket)
        assert "result" in loaded, loaded
        return link.said[-1]

    def delete(self):
        assert self.worker.call("DELETE", f"session/{self.name}").is_success
