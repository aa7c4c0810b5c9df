"""The real Pi, there and back. The real mise installs it and a real Node from the test's mirror."""

import json
import os

import pytest

from tests.support import authority, pi
from tests.support.credentials import made_up
from tests.support.mirror import HOST, Mirror
from tests.support.mocks import HttpsMock
from tests.support.repositories import make_repository
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(600)  # It may have to wait its turn for the mirror.

MODEL_HOST = "model.conversation.test"


class Model(pi.ModelMock, HttpsMock):
    def saw(self, *texts):
        """Whether the last request had them all, in this order."""
        last = json.dumps(self.conversations[-1])
        places = [last.find(text) for text in texts]
        return -1 not in places and places == sorted(places)


@pytest.fixture(scope="module")
def mirror(network):
    with Mirror(network) as mirror:
        yield mirror


@pytest.fixture(scope="module")
def model(network, laptop):
    with Model(network, MODEL_HOST, directory=laptop.home, trusted=True) as model:
        pi.configure(laptop.home, model)
        laptop.env["NODE_EXTRA_CA_CERTS"] = str(authority.write(laptop.home)[0])
        laptop.env["PATH"] += f"{os.pathsep}{pi.installed() / 'bin'}"
        yield model


def transcripts(laptop):
    return {path: path.read_bytes() for path in (laptop.home / ".pi").rglob("*.jsonl")}


def teleport(laptop, root, *arguments, **options):
    done = laptop.run("teleport", "--detach", "--json", *arguments, cwd=root, **options)
    return json.loads(done.stdout or "{}"), done.stderr


@pytest.mark.one_runtime
def test_an_agent_that_cannot_be_installed_costs_only_a_teleport_that_asked_for_it(
    laptop, mirror, model
):
    template = "kimchi_workspace.yaml"
    root = make_repository(laptop.home / "bare", {template: "dependencies: [node@22]"})
    model.script = ["Hello."]
    pi.run(laptop, "--print", "Hi.", cwd=root)

    arrival, said = teleport(laptop, root)

    assert "goes on without it" in said
    assert f"installing npm:{pi.PACKAGE}@latest failed" in said
    (session,) = laptop.workspaces()[arrival["workspace"]]["sessions"]
    assert session["alive"]
    assert not session["agent"]

    (root / "b").write_text("new")
    again = ("--workspace", arrival["workspace"], "--allow-dirty", "--agent", "pi")
    _, said = teleport(laptop, root, *again, status=1)

    assert "nothing was sent" in said
    assert "onggi egress allow" in said
    assert laptop.sh(arrival["workspace"], "ls").split() == [template]

    # The mirror lacks the laptop's version, and its latest is a stand-in.
    manifest = {"name": pi.PACKAGE, "version": "0.0.1", "bin": {"pi": "cli.js"}}
    mirror.publish(manifest, {"cli.js": "#!/usr/bin/env node\necho 0.0.1\n"})
    laptop.run("egress", "allow", arrival["workspace"], HOST)
    _, said = teleport(laptop, root, *again)

    assert f"Pi is {pi.VERSION} here, and 0.0.1 in the workspace" in said
    assert laptop.sh(arrival["workspace"], "node --version") == "v22.3.0\n"


def test_a_conversation_goes_on_in_the_sandbox_and_again_at_home(laptop, mirror, model):
    pi.publish(mirror)
    root = make_repository(laptop.home / "kim chi", {"a": "", ".gitignore": ""})
    (root / ".env").write_text(f"SHOP={(secret := made_up())}\n")
    model.script = [pi.bash("cat .env"), "Noted: cabbage."]
    pi.run(laptop, "--print", "Remember cabbage.", cwd=root)
    before = transcripts(laptop)
    model.script = [pi.bash("pwd > where; env; cat ~/.pi/agent/*.json"), "Salted it."]

    arrival, said = teleport(laptop, root, "--allow-dirty", "--yes", "--prompt", "Now salt it.")

    workspace = arrival["workspace"]
    assert '"Remember cabbage."' in said
    assert "4 messages at both ends" in said
    assert "in the workspace" not in said  # of another version
    eventually(lambda: laptop.sh(workspace, "grep -rl 'Salted it' ~/.pi || true"))
    history = ["Remember cabbage.", "Noted: cabbage.", "is now /home/sandbox/kim chi", "'.env'"]
    assert model.saw(*history, "network is closed", "Now salt it.", "PI_OFFLINE=1")
    # The mock refuses any other key, and the agent has printed its variables and settings.
    assert pi.KEY not in json.dumps(model.conversations)
    search = "grep -rlsF -f /dev/stdin ~/.pi ~/.local/state /tmp /dev/shm /proc/[0-9]*/environ"
    assert laptop.sh(workspace, f"{search} || true", input=f"{pi.KEY}\n{secret}") == ""
    assert model.saw("SHOP=[withheld:")
    assert transcripts(laptop) == before
    log = laptop.json("egress", "log", workspace)
    passed = {(each["host"], each["reason"]) for each in log if each["host"].endswith(".test")}
    assert passed == {(HOST, "install-window"), (MODEL_HOST, "model-host")}

    again, said = teleport(laptop, root, "--allow-dirty", "--workspace", workspace)

    assert again == arrival
    assert "already running there, with all 8 messages" in said
    assert "has changed" not in said

    settings = (laptop.home / ".pi/agent/settings.json").read_bytes()
    laptop.sh(workspace, """echo '{"shellPath": "/tmp/x"}' > ~/.pi/agent/settings.json""")
    said = laptop.run("pull", cwd=root).stderr

    assert "home: 8 messages" in said
    assert (root / "where").read_text() == "/home/sandbox/kim chi\n"
    assert (laptop.home / ".pi/agent/settings.json").read_bytes() == settings
    (resume,) = [line.split() for line in said.splitlines() if "--session" in line]
    model.script = ["Packed it."]
    assert pi.run(laptop, *resume[1:], "--print", "Now pack it.", cwd=root).strip() == "Packed it."
    assert model.saw(*history, "Now salt it.", "Salted it.", "Now pack it.")
    assert model.saw(f"SHOP={secret}")

    # With no key, the model's host still passes, for as long as the session exists.
    laptop.run(
        "secret", "delete", laptop.json("secret", "list")[-1]["name"], "--workspace", workspace
    )
    assert laptop.sh(workspace, f"curl -s {model.url}/other").count("no such route") == 1
