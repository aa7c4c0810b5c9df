"""What a real worker says of the real Pi, and of a program that stands still in mid-turn."""

import threading

import pytest

from tests.support import pi
from tests.support.waiting import eventually
from tests.worker.keeper_harness import Sandbox


@pytest.fixture
def sandbox(network, tmp_path):
    sandbox = Sandbox(tmp_path, network)
    yield sandbox
    sandbox.close()


def start(sandbox, name, command, agent="pi"):
    sandbox.call(
        "create_session", name=name, cwd="app", command=command, agent=agent, cols=80, rows=24
    )


def test_pi_works_while_its_model_or_tool_does_and_waits_at_its_prompt(sandbox, network):
    def state(name="pi"):
        return sandbox.status(name)["agentRunning"]

    def slowly(_messages):
        asked.set()
        answer.wait(60)
        return pi.bash("touch ~/began; until [ -e ~/go ]; do sleep 0.1; done")

    asked, answer = threading.Event(), threading.Event()
    with pi.ModelMock(network, "model.test", [slowly, "All done."]) as model:
        pi.configure(sandbox.home, model)
        start(sandbox, "pi", ["sh", "-c", f"{pi.installed()}/bin/pi; echo over; read -r _"])
        viewer = sandbox.attach("pi")
        viewer.until(pi.MODEL)
        eventually(lambda: state() is False)
        viewer.send(b"Go.\r")
        assert asked.wait(60)
        eventually(state)
        answer.set()
        eventually((sandbox.home / "began").exists)
        sandbox.kill_worker()
        eventually(state)

        # Others in the directory: one's later conversation is at rest, and one draws nothing
        # beside an open turn, as at a permission question.
        (first,) = sandbox.home.glob(".pi/agent/sessions/*/*.jsonl")
        first.with_name("later.jsonl").write_text(first.read_text().splitlines()[0])
        start(sandbox, "asking", ["bash", "-c", "stty raw; exec -a pi sleep 600"])
        start(sandbox, "headless", ["bash", "-c", "exec -a pi sleep 600"])
        eventually(lambda: state("asking") is False)
        assert (state(), state("headless")) == (True, True)

        for name in ("asking", "headless"):
            sandbox.call("delete_session", name=name)
        (sandbox.home / "go").touch()
        viewer = sandbox.attach("pi")
        viewer.until("All done.")
        eventually(lambda: state() is False)
        viewer.send(b"\x04")
        eventually(lambda: state() is None)
        assert sandbox.status("pi")["alive"]


def test_without_a_known_agent_there_is_no_state(sandbox):
    for name, agent in (("plain", None), ("unknown", "no-such")):
        start(sandbox, name, ["bash", "-c", "exec -a pi sleep 600"], agent)
        assert sandbox.status(name)["agentRunning"] is None
