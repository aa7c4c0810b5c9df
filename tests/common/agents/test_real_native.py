"""The real Claude Code, Codex and OpenCode, in the test network, against a mock model."""

import subprocess
import uuid

import pytest

from onggi_common.agents.interface import Bundle, Place
from onggi_common.agents.registry import adapter
from tests.common.agents.agent_files import extends
from tests.support.native_agents import KEY, VERSIONS, NumberingModel, installed, user_settings
from tests.support.tmux import Tmux

pytestmark = [pytest.mark.real_agents, pytest.mark.timeout(300)]

HEADLESS = {
    "claude": (["--print"], "--resume"),
    "codex": (["exec", "--skip-git-repo-check"], "resume"),
    "opencode": (["run"], "--session"),
}


class Journey:
    """An agent with a home, and a second home that has only what the adapter carries."""

    def __init__(self, name, network, model, directory):
        self.agent, self.network, self.model = adapter(name), network, model
        # So long that Claude Code shortens its folder's name.
        self.home = self._place(directory / "home", "my proj.é🙂/" + "long" * 50, {})
        for path, text in user_settings(model.url).items():
            (self.home.home / path).parent.mkdir(parents=True, exist_ok=True)
            (self.home.home / path).write_text(text)
        access = self.agent.model_access(self.home)
        assert access.key == KEY
        variables = self.agent.environment() | {access.variable: KEY}
        self.away = self._place(directory / "away", "project", variables)
        self.agent.seed(self.away, self.agent.settings(self.home))

    def _place(self, home, project, variables):
        (home / project).mkdir(parents=True)
        subprocess.run(["git", "init", "--quiet", home / project], check=True)
        path = f"{installed(self.agent.name)}:/usr/bin:/bin"
        env = {"HOME": str(home), "PATH": path, "LANG": "C.UTF-8", "TERM": "xterm-256color"}
        return Place(home, home / project, env | variables)

    def say(self, place, text, id=None):
        start, resume = HEADLESS[self.agent.name]
        argv = [self.agent.program, *start, *([resume, id] if id else []), text]
        done = subprocess.run(
            self.network.command(argv, place.cwd), env=place.env, input=b"", capture_output=True
        )
        assert done.returncode == 0, done

    def store(self, place, bundle, note=None):
        # OpenCode's adapter runs the agent, which must not see the real network.
        with self.network.entered():
            return self.agent.import_bundle(place, Bundle.decode(bundle.encode()), note)

    def assert_model_saw(self, *texts):
        positions = [self.model.turns[-1].find(text) for text in texts]
        assert -1 not in positions, dict(zip(texts, positions, strict=True))
        assert positions == sorted(positions)


@pytest.fixture(params=VERSIONS)
def journey(request, network, tmp_path):
    with NumberingModel(network, f"{uuid.uuid4().hex}.test") as model:
        yield Journey(request.param, network, model, tmp_path)


def test_a_conversation_goes_out_and_comes_back_whole(journey):
    agent, home, away = journey.agent, journey.home, journey.away
    journey.say(home, "ask-one")
    id = agent.latest(home).id
    own = agent.export(home, id)
    journey.store(away, own, "note-moved")
    assert agent.latest(away).id == id
    assert not agent.working(away)
    journey.say(away, "ask-two", id)
    history = ["ask-one", "Answer 1.", "note-moved", "ask-two"]
    journey.assert_model_saw(*history)
    assert agent.export(home, id) == own

    back = agent.disarm(home, agent.export(away, id), own)
    assert extends(agent, back, own)
    journey.store(home, back)
    assert agent.messages(agent.export(home, id)) == agent.messages(back)
    journey.say(home, "ask-three", id)
    journey.assert_model_saw(*history, "Answer 2.", "ask-three")
    assert extends(agent, agent.export(home, id), back)

    beside = journey.store(home, agent.renamed(back, str(uuid.uuid4())))
    journey.say(home, "ask-four", beside.id)
    journey.assert_model_saw(*history, "Answer 2.", "ask-four")
    assert "ask-three" not in journey.model.turns[-1]

    journey.store(away, agent.export(home, id), "note-again")
    journey.say(away, "ask-five", id)
    journey.assert_model_saw(*history, "ask-three", "Answer 3.", "note-again", "ask-five")


@pytest.mark.parametrize("yolo", [False, True], ids=["asking", "yolo"])
def test_it_resumes_in_a_terminal_and_works_with_no_question(journey, yolo):
    agent, home, away = journey.agent, journey.home, journey.away
    journey.say(home, "ask-one")
    moved = journey.store(away, agent.export(home, agent.latest(home).id), "note-moved")
    own = agent.export(home, moved.id)
    if yolo:
        journey.model.scripts.append("touch made && echo tool-$((6 * 7))")
    terminal = Tmux(dict(away.env), rows=50)
    try:
        argv = agent.command(away, moved, "--ask-two now", yolo)
        terminal.start(journey.network.command(argv, away.cwd))
        terminal.wait_for("Answer 2.")
        journey.assert_model_saw("ask-one", "Answer 1.", "note-moved", "--ask-two now")
        terminal.wait_until(lambda: not agent.working(away, moved.id))
        if yolo and agent.name == "opencode":
            terminal.wait_for("ctrl+p")  # Its interface opens after the first turn.
        terminal.paste(b"ask-three")
        terminal.wait_for("ask-three")
        terminal.press("Enter")
        terminal.wait_for("Answer 3.")
        # Claude Code shows a turn before it has written any of it.
        terminal.wait_until(
            lambda: any(
                b"Answer 3." in data for data in agent.export(away, moved.id).files.values()
            )
        )
        terminal.wait_until(lambda: not agent.working(away, moved.id))
    finally:
        terminal.close()
    if yolo:
        assert (away.cwd / "made").exists()
        journey.store(home, agent.disarm(home, agent.export(away, moved.id), own))
        journey.say(home, "ask-four", moved.id)
        journey.assert_model_saw("ask-one", "ask-two", "tool-42", "Answer 3.", "ask-four")


@pytest.mark.parametrize("journey", ["opencode"], indirect=True)
def test_opencode_replaces_the_rows_that_its_own_import_skips(journey):
    agent, home = journey.agent, journey.home
    journey.say(home, "ask-one")
    own = agent.export(home, agent.latest(home).id)
    journey.store(home, own, "note-dropped")
    changed = {name: data.replace(b"Answer 1.", b"Reworded.") for name, data in own.files.items()}
    journey.store(home, Bundle(own.agent, own.id, changed))
    journey.say(home, "ask-two", own.id)
    journey.assert_model_saw("ask-one", "Reworded.", "ask-two")
    assert "note-dropped" not in journey.model.turns[-1]
