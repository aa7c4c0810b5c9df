"""The relay's rules, as transcripts and as a property of any order of events."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onggi_common.channel.lines import Lines, Overlong
from onggi_worker.acp.relay import MAX_PENDING, Relay, ToAgent

PROMPT, PERMISSION = "session/prompt", "session/request_permission"
END = {"stopReason": "end_turn"}
CANCELLED = {"outcome": {"outcome": "cancelled"}}


def heard(commands):
    found = []
    for each in commands:
        message = json.loads(each.line)
        message.pop("jsonrpc", None)
        found.append(("agent" if isinstance(each, ToAgent) else "client", message))
    return found


def client(relay, **message):
    return heard(relay.from_client(json.dumps(message).encode()))


def agent(relay, **message):
    return heard(relay.from_agent(json.dumps(message).encode()))


def request(relay, number, method, **fields):
    ((side, message),) = client(relay, id=number, method=method, **fields)
    assert side == "agent"
    return message["id"]


@pytest.fixture
def relay():
    relay = Relay()
    relay.attach()
    return relay


def test_a_turn_runs_from_its_prompt_to_its_response(relay):
    turn = request(relay, "three", PROMPT)
    assert (relay.running, relay.finished) == (True, False)
    assert agent(relay, method="session/update") == [("client", {"method": "session/update"})]
    assert agent(relay, id=turn, result=END) == [("client", {"id": "three", "result": END})]
    assert (relay.running, relay.finished) == (False, False)
    relay.attach()  # The response may have gone into a dead link.
    assert relay.finished


def test_a_turn_that_ends_alone_is_finished_until_the_next_prompt(relay):
    turn = request(relay, 3, PROMPT)
    relay.detach()
    assert agent(relay, method="session/update") == []
    assert (relay.running, relay.finished) == (True, False)
    assert agent(relay, id=turn, result=END) == []
    relay.attach()
    request(relay, 0, "initialize")
    assert (relay.running, relay.finished) == (False, True)
    request(relay, 1, PROMPT)
    assert (relay.running, relay.finished) == (True, False)


def test_only_a_prompts_response_is_orphaned_and_under_an_unused_id(relay):
    load, turn = request(relay, 1, "session/load"), request(relay, 3, PROMPT)
    relay.attach()
    own = request(relay, 3, "session/load")
    request(relay, 10**9, "session/list")
    assert agent(relay, id=load, result={}) == []
    assert agent(relay, id=turn, result=END) == [("client", {"id": 10**9 + 1, "result": END})]
    assert agent(relay, id=own, result={}) == [("client", {"id": 3, "result": {}})]
    assert relay.finished


def test_a_permission_is_cancelled_when_its_client_leaves_or_there_is_none(relay):
    assert agent(relay, id=0, method=PERMISSION) == [("client", {"id": 0, "method": PERMISSION})]
    assert heard(relay.attach()) == [("agent", {"id": 0, "result": CANCELLED})]
    assert client(relay, id=0, result={"outcome": {"outcome": "selected"}}) == []
    relay.detach()
    assert agent(relay, id=1, method=PERMISSION) == [("agent", {"id": 1, "result": CANCELLED})]


@pytest.mark.parametrize("method", ["fs/read_text_file", "fs/write_text_file", "terminal/create"])
def test_files_and_terminals_are_asked_only_of_a_client_that_offered_them(relay, method):
    offer = {"fs": {"readTextFile": True, "writeTextFile": True}, "terminal": True}
    request(relay, 0, "initialize", params={"clientCapabilities": offer})
    assert agent(relay, id=0, method=method) == [("client", {"id": 0, "method": method})]
    relay.attach()
    ((side, refusal),) = agent(relay, id=1, method=method)
    assert (side, refusal["id"], refusal["error"]["code"]) == ("agent", 1, -32601)


def test_cancelling_a_request_names_it_as_the_agent_knows_it(relay):
    ours = request(relay, 7, PROMPT)
    cancel = {"method": "$/cancel_request", "params": {"requestId": 7}}
    assert client(relay, **cancel) == [("agent", cancel | {"params": {"requestId": ours}})]
    relay.attach()
    assert client(relay, **cancel) == []


@pytest.mark.parametrize("line", [b"words", b"[1]", b'{"id": []}', b"[" * 10**5, b"\xff"], ids=len)
def test_what_is_no_message_is_dropped_from_the_agent_and_refused_to_the_client(relay, line):
    assert relay.from_agent(line) == []
    assert heard(relay.from_client(line))[0][1]["error"]["code"] == -32700


def test_half_a_surrogate_pair_passes(relay):
    assert client(relay, id=0, method=PROMPT, params="\ud83d é")[0][1]["params"] == "\ud83d é"


def test_open_requests_are_bounded_on_both_sides(relay):
    for number in range(MAX_PENDING):
        request(relay, number, "session/list")
        agent(relay, id=number, method=PERMISSION)
    assert client(relay, id=-1, method=PROMPT)[0][0] == "client"
    assert agent(relay, id=-1, method=PERMISSION) == [("agent", {"id": -1, "result": CANCELLED})]


def named_turn(relay, name):
    return request(relay, 3, PROMPT, params={"_meta": {"onggi/turn": name}})


def await_turn(relay, name):
    return client(relay, id=9, method="_onggi/await_turn", params={"turn": name})


def test_a_named_turns_response_can_be_awaited_before_its_end_and_after(relay):
    turn = named_turn(relay, "a")
    relay.attach()
    assert await_turn(relay, "a") == []
    assert agent(relay, id=turn, result=END) == [("client", {"id": 9, "result": END})]
    agent(relay, id=named_turn(relay, "large"), result=END | {"_meta": "x" * 2**17})
    named_turn(relay, "b")
    relay.agent_ended("it died")
    relay.attach()
    assert await_turn(relay, "a") == [("client", {"id": 9, "result": END})]
    assert await_turn(relay, "large") == [("client", {"id": 9, "result": END})]
    assert await_turn(relay, "b")[0][1]["error"]["message"] == "it died"
    assert await_turn(relay, "c")[0][1]["error"]["code"] == -32002


def test_after_a_restart_no_turn_is_said_never_to_have_begun():
    relay = Relay(finished=True)
    relay.attach()
    assert await_turn(relay, "a")[0][1]["error"]["code"] == -32603


class World:
    """What each side waits for, judged only by the lines that it sent and received."""

    def __init__(self):
        self.relay = Relay()
        self.attached = False
        self.sent, self.awaited, self.shown = 0, set(), set()
        self.at_agent, self.questions, self.asked = {}, set(), 0

    def take(self, lines):
        for side, message in lines:
            number = message["id"]
            assert side == "agent" or self.attached
            if side == "agent" and "method" in message:
                assert number not in self.at_agent
                self.at_agent[number] = message
            elif side == "agent":
                self.questions.remove(number)
            elif "method" in message:
                self.shown.add(number)
            elif number < self.sent:
                self.awaited.remove(number)
                assert "error" in message or message["result"]["params"] == number
            else:
                assert "error" in message or message["result"]["method"] == PROMPT
                assert self.relay.finished

    def step(self, event, pick):
        if event in ("attach", "detach"):
            self.take(heard(getattr(self.relay, event)()))
            self.attached = event == "attach"
            self.sent, self.awaited, self.shown = 0, set(), set()
        elif event in (PROMPT, "session/load") and self.attached:
            self.awaited.add(number := self.sent)
            self.sent += 1
            self.take(client(self.relay, id=number, method=event, params=number))
        elif event == "respond" and self.at_agent:
            number = list(self.at_agent)[pick % len(self.at_agent)]
            self.take(agent(self.relay, id=number, result=self.at_agent.pop(number)))
        elif event in (PERMISSION, "terminal/create"):
            self.asked += 1
            self.questions.add(self.asked)
            self.take(agent(self.relay, id=self.asked, method=event))
        elif event == "answer" and self.shown:
            self.take(client(self.relay, id=self.shown.pop(), result={}))
        elif event == "die":
            self.take(heard(self.relay.agent_ended("it died")))
            assert not self.awaited
            self.attached, self.at_agent, self.questions, self.shown = False, {}, set(), set()


EVENTS = ["attach", "detach", PROMPT, "session/load", "respond", "respond", PERMISSION]
EVENTS += ["terminal/create", "answer", "die"]


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(st.tuples(st.sampled_from(EVENTS), st.integers(0, 5)), min_size=15, max_size=40))
def test_in_any_order_of_events_nobody_waits_for_what_cannot_come(events):
    world = World()
    for event in [("attach", 0), *events]:
        world.step(*event)
        running = any(each["method"] == PROMPT for each in world.at_agent.values())
        assert world.relay.running == running
        assert world.questions == world.shown
        assert world.awaited <= {each["params"] for each in world.at_agent.values()}
        assert not (running and world.relay.finished)
        assert world.attached or running or world.relay.finished


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("ab\n", max_size=9).map(str.encode)))
def test_lines_are_the_same_however_the_stream_is_cut(pieces):
    lines = Lines(limit=4)
    found = [line for piece in [*pieces, b"\n"] for line in lines.take(piece)]
    expected = [each if len(each) <= 4 else None for each in b"".join(pieces).split(b"\n")]
    assert [None if isinstance(each, Overlong) else each for each in found] == expected
