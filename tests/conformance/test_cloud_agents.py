"""A cloud agent's socket, and each way in which the client finds its result after a disconnect."""

import json
import socket as sockets

import pytest

from tests.conformance.cloud_agent import CloudAgent
from tests.conformance.commands import close_code, how_started, ssh
from tests.conformance.seats import WORKSPACE
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(600)  # It may have to wait its turn for the mirror.


@pytest.fixture
def agent(worker):
    agent = CloudAgent(worker)
    yield agent
    worker.call("DELETE", f"session/{agent.name}")


def lose_the_link_in_a_turn(agent, *later_steps):
    """The turn goes on at `release`. Gives the agent's process id."""
    with agent.connect() as socket:
        link = agent.begin(socket)
        agent.prompt(link, "facts", "wait go", *later_steps)
        link.read_until(lambda: "waiting" in link.said)
        assert agent.keeps_its_socket()
        assert agent.state()["agentRunning"]
        socket.socket.shutdown(sockets.SHUT_RDWR)
    eventually(lambda: not agent.state()["clientConnected"])
    assert agent.next_move() == "reattach"
    return json.loads(link.said[0])["pid"]


def release(agent):
    ssh(agent.worker, f"touch {agent.cwd}/go")


def test_the_dialogue_passes_whole(agent):
    with agent.connect() as socket:
        link = agent.begin(socket)
        turn = agent.prompt(link, "noise", "huge 2000000", "permission", "stop max_tokens")
        assert link.response(turn)["result"]["stopReason"] == "max_tokens"
        assert (turn, link.said) == (3, ["é" * 2_000_000, "permission: cancelled"])
        assert agent.keeps_its_socket()
        assert not agent.state()["agentRunning"]

        turn = agent.prompt(link, "wait never")
        link.read_until(lambda: "waiting" in link.said)
        assert socket.ping().wait(15)
        steered = link.call("_kimchi.dev/steering", sessionId=agent.conversation)
        assert steered["error"]["message"] == "Method not found"  # the agent's own answer
        assert agent.state()["agentRunning"]
        link.send(method="session/cancel", params={"sessionId": agent.conversation})
        assert link.response(turn)["result"]["stopReason"] == "cancelled"
    started = how_started(agent.worker, agent.cwd)
    assert started["config"]["apiKey"] == started["env"]["KIMCHI_API_KEY"]


@pytest.mark.one_runtime
def test_a_turn_that_ends_with_nobody_there_is_collected_and_can_be_followed_up(agent):
    pid = lose_the_link_in_a_turn(agent, "flood 3000", "permission")
    release(agent)
    eventually(lambda: agent.next_move() == "collect")
    assert agent.collect() == "permission: cancelled"
    assert agent.next_move() == "collect"

    with agent.connect() as socket:
        link, _ = agent.reattach(socket)
        link.said.clear()
        agent.prompt(link, "facts", "wait never")
        link.read_until(lambda: "waiting" in link.said)
        assert json.loads(link.said[0])["pid"] == pid  # its input was never closed
        assert agent.keeps_its_socket()
        assert agent.state()["finishedAt"] is None


def test_a_client_that_reattaches_in_the_turn_is_told_of_its_end(agent):
    lose_the_link_in_a_turn(agent, "finished")
    with agent.connect() as socket:
        link, loaded = agent.reattach(socket)
        assert loaded["error"]["code"] == -32600
        assert "turn in progress" in loaded["error"]["message"]
        for _ in range(3):  # past the id that the lost connection gave its prompt
            link.call("initialize", protocolVersion=1)
        assert agent.next_move(link) == "poll"
        release(agent)
        (stray,) = link.read_until(lambda: link.strays)
        assert (stray["result"], link.said) == ({"stopReason": "end_turn"}, ["heard: finished"])
    assert agent.next_move() == "collect"
    assert agent.collect() == "heard: finished"


@pytest.mark.one_runtime
def test_a_new_socket_replaces_one_that_the_server_still_holds(agent):
    with agent.connect() as old:
        link = agent.begin(old)
        agent.prompt(link, "wait never")
        link.read_until(lambda: link.said)
        with agent.connect() as new:
            link, _ = agent.reattach(new)
            assert close_code(old) == 4002
            assert agent.keeps_its_socket()
            link.send(method="session/cancel", params={"sessionId": agent.conversation})
            assert link.read_until(lambda: link.strays)[0]["result"]["stopReason"] == "cancelled"


@pytest.mark.one_runtime
def test_an_agent_that_exited_after_its_turn_is_started_again_to_be_collected(agent):
    pid = lose_the_link_in_a_turn(agent, "finished")
    release(agent)
    eventually(lambda: agent.next_move() == "collect")
    ssh(agent.worker, f"kill {pid}; while test -e /proc/{pid}; do sleep 0.05; done")
    assert agent.next_move() == "collect"
    assert agent.collect() == "heard: finished"


@pytest.mark.one_runtime
def test_an_agent_that_dies_in_its_turn_is_a_failure(agent):
    lose_the_link_in_a_turn(agent, "die")
    release(agent)
    eventually(lambda: agent.next_move() == "revive, then fail")


def test_a_bad_token_and_a_deleted_session_are_told_apart(kimchi, agent):
    lose_the_link_in_a_turn(agent)
    agent.worker = agent.worker.with_token("expired")
    assert agent.next_move() == "authenticate"
    agent.worker = kimchi.authenticate(agent.worker.id, "kimchi")
    assert (agent.next_move(), agent.worker.record["description"]) == ("reattach", WORKSPACE)
    agent.delete()
    assert agent.next_move() == "fail"
