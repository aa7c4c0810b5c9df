"""The real Pi continues one conversation in a second home and back, with no sandbox."""

import json
import subprocess

from onggi_common.agents.interface import Bundle, Place
from onggi_common.agents.registry import adapter
from tests.common.agents.agent_files import extends
from tests.support import pi as real


def place(home, **variables):
    (home / "my é.project").mkdir(parents=True)
    env = {"HOME": str(home), "PATH": f"{real.installed()}/bin:/usr/bin:/bin"} | variables
    return Place(home, home / "my é.project", env)


def test_pi_continues_elsewhere_and_at_home_with_its_own_provider(network, tmp_path):
    def run(where, line):
        argv = network.command(line, where.cwd)
        done = subprocess.run(argv, env=where.env, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    pi, isolated = adapter("pi"), tmp_path / "isolated"
    home = place(tmp_path / "laptop", PI_CODING_AGENT_DIR=str(isolated / ".pi/agent"))
    script = ["Answer one.", real.bash("pwd > where"), "Answer two.", "Answer four."]
    with (
        real.ModelMock(network, "adapters-model.test", script) as model,
        real.ModelMock(network, "adapters-other.test", ["Answer three."]) as other,
    ):
        real.configure(isolated, model)
        models = json.loads((isolated / ".pi/agent/models.json").read_text())
        providers = models["providers"]
        providers["other"] = providers["mock"] | {"baseUrl": f"{other.url}/v1"}
        (isolated / ".pi/agent/models.json").write_text(json.dumps(models))
        run(home, ["pi", "--print", "Question one."])
        found = pi.latest(home)
        assert found.title == "Question one."
        assert pi.dependency(home) == f"npm:{real.PACKAGE}@{real.VERSION}"
        with found.path.open("a") as file:
            file.write('{"type":"message","id":"ha')

        own = pi.export(home, found.id)
        access = pi.model_access(home, own)
        assert (access.url, access.key) == (f"{model.url}/v1", real.KEY)
        away = place(tmp_path / "second", **{access.variable: access.key}, OTHER_API_KEY=real.KEY)
        pi.seed(away, pi.settings(home))
        there = pi.import_bundle(away, Bundle.decode(own.encode()), "You have moved.")
        _, *arguments = pi.command(away, there, "@Question two.")
        run(away, ["pi", "--print", *arguments])
        assert (away.cwd / "where").read_text() == f"{away.cwd}\n"
        assert not pi.working(away)
        _, *arguments = pi.command(away, there, "--Question three.")
        run(away, ["pi", "--print", "--model", f"other/{real.MODEL}", *arguments])

        # The second home's Pi was stopped between a call and its result.
        last = json.loads(there.path.read_bytes().splitlines()[-1])
        call = {"type": "toolCall", "id": "c", "name": "bash", "arguments": {"command": "> ran"}}
        message = last["message"] | {"content": [call], "stopReason": "toolUse"}
        with there.path.open("a") as file:
            entry = last | {"id": "0badc0de", "parentId": last["id"], "message": message}
            file.write(json.dumps(entry) + "\n")
        assert pi.working(away)

        theirs = pi.export(away, found.id)
        assert extends(pi, theirs, own)
        back = pi.import_bundle(home, pi.disarm(home, theirs, own))
        assert back.path == found.path
        assert pi.messages(pi.export(home, found.id)) == pi.messages(theirs)
        line = f"{pi.home_command(home, back)} --print 'Question four.'"
        run(home, ["env", "--unset=PI_CODING_AGENT_DIR", "sh", "-c", line])

    assert (len(model.conversations), len(other.conversations)) == (4, 1)
    assert list(home.cwd.iterdir()) == []
    seen = json.dumps(model.conversations[-1])
    turns = [f"{who} {n}." for n in ("one", "two", "three") for who in ("Question", "Answer")]
    order = [seen.index(text) for text in [*turns[:2], "You have moved.", *turns[2:]]]
    assert order == sorted(order)
