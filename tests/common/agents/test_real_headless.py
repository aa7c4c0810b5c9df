"""Headless turns of the real Claude Code, Codex and OpenCode, against a mock model."""

import subprocess
import uuid

import pytest

from onggi_common.agents import lines
from tests.common.agents.test_real_native import Journey
from tests.support.native_agents import KEY, VERSIONS, NumberingModel

pytestmark = [pytest.mark.real_agents, pytest.mark.timeout(300)]


def turn(journey, prompt, yolo, key=KEY):
    agent, place = journey.agent, journey.away
    headless = agent.headless(place, agent.latest(place), prompt, yolo)
    done = subprocess.run(
        journey.network.command(headless.argv, place.cwd),
        env={name: key if value == KEY else value for name, value in place.env.items()}
        | {"CLAUDE_CODE_MAX_RETRIES": "0"},
        input=headless.stdin.encode(),
        capture_output=True,
    )
    reader = headless.reader
    return reader, [event for each in lines.records(done.stdout) for event in reader.read(each)]


@pytest.mark.parametrize("name", VERSIONS)
def test_turns_share_a_conversation_and_count_their_own_tokens(name, network, tmp_path):
    with NumberingModel(network, f"{uuid.uuid4().hex}.test") as model:
        journey = Journey(name, network, model, tmp_path)
        model.scripts.append("touch made")
        first, events = turn(journey, "--ask-one " + "long " * 30_000, yolo=True)
        assert (first.finished, first.error, first.tokens) == (True, None, 220)
        assert (journey.away.cwd / "made").exists()
        assert "touch made" in events[0]["summary"]
        assert events[1:] == [{"type": "message", "text": "Answer 1."}]
        assert first.conversation == journey.agent.latest(journey.away).id

        second, _ = turn(journey, "@ask-two", yolo=False)
        assert (second.finished, second.error, second.tokens) == (True, None, 110)
        assert second.conversation == first.conversation
        journey.assert_model_saw("--ask-one", "Answer 1.", "@ask-two")

        assert turn(journey, "ask-three", yolo=False, key="wrong")[0].error
