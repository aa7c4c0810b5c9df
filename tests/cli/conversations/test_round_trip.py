"""Both ends of moving a conversation, with a second scratch home in place of the sandbox."""

import json
import os
import subprocess
import sys
import uuid
from types import SimpleNamespace

import pytest

import onggi.state.answers
from onggi.conversations import download, upload
from onggi.conversations.helper import AgentHelper, AgentReply
from onggi.conversations.selection import AgentOptions, select_agent
from onggi.credentials import model_keys
from onggi.errors import OnggiError, UsageError
from onggi.options import as_flag
from onggi.sdk.spelling import as_argument
from onggi.workspaces.unpulled import describe_conversations
from onggi_common.agents import lines, registry
from onggi_common.agents.builtin.codex.adapter import ROLLOUT
from onggi_common.agents.bundles import MAX_BYTES
from onggi_common.agents.interface import Bundle, Place
from tests.support.waiting import eventually

PI = registry.adapter("pi")
ID, WORKSPACE = str(uuid.UUID(int=1)), str(uuid.UUID(int=2))
KEY = "made-up-key"


class End:
    def __init__(self, home):
        self.place = Place(home, home / "project")
        self.place.cwd.mkdir(parents=True)

    def say(self, text, id=ID):
        if not PI.export(self.place, id):
            header = json.dumps({"type": "session", "version": 3, "id": id}).encode()
            PI.import_bundle(self.place, Bundle("pi", id, {"session.jsonl": header}))
        entry = {"type": "message", "id": text, "message": {"role": "user", "content": text}}
        with self.file(id).open("a") as file:
            print(json.dumps(entry), file=file)

    def file(self, id=ID):
        (path,) = self.place.home.glob(f".pi/agent/sessions/*/*_{id}.jsonl")
        return path

    def files(self):
        return {path: path.read_bytes() for path in self.place.home.rglob("*.jsonl")}

    def conversations(self):
        logs = ([*map(json.loads, each.splitlines())] for each in self.files().values())
        return sorted("".join(e["id"] for e in log if e["type"] == "message") for log in logs)

    def run_agent(self):
        process = subprocess.Popen(
            ["pi"], executable="cat", stdin=subprocess.PIPE, cwd=self.place.cwd
        )
        eventually(lambda: os.readlink(f"/proc/{process.pid}/exe").endswith("cat"))
        return process


@pytest.fixture
def here(tmp_path, monkeypatch):
    end = End(tmp_path / "laptop")
    for name in list(os.environ):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(end.place.home))
    monkeypatch.setenv("ONGGI_HOME", str(tmp_path / "onggi"))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    end.say("a")
    return end


@pytest.fixture
def there(here, tmp_path):
    end = End(tmp_path / "sandbox")
    ssh = SimpleNamespace(
        command=lambda argv: [sys.executable, *argv[1:]],
        env={"HOME": str(end.place.home), "PATH": "/usr/bin:/bin"},
    )
    cwd = str(end.place.cwd)

    def teleport(rejoin=False, via=None):
        choice = select_agent(AgentOptions(), here.place.cwd)
        launch = upload.send_conversation(
            via or helper, choice, WORKSPACE, cwd, "moved", rejoin=rejoin
        )
        return launch.command

    with AgentHelper(ssh) as helper:
        end.ssh, end.helper, end.teleport = ssh, helper, teleport
        end.pull = lambda via=helper: download.fetch_all(
            download.WorkspaceConversations(via, WORKSPACE, cwd), here.place.cwd
        )
        yield end


def lying(helper, operation, change):
    def ask(asked, **arguments):
        reply = helper.ask(asked, **arguments)
        return AgentReply(reply.fields | change(reply.fields)) if asked == operation else reply

    return SimpleNamespace(ask=ask)


def test_a_second_teleport_never_overwrites_turns_made_there(here, there):
    there.teleport()
    here.say("b")
    there.teleport()
    assert there.conversations() == ["ab"]

    there.say("c")
    assert there.teleport()[-1] == str(there.file())
    assert there.conversations() == ["abc"]

    here.say("d")
    resumed = there.teleport()[-1]
    assert resumed != str(there.file())
    assert there.teleport()[-1] == resumed
    assert there.conversations() == ["abc", "abd"]
    assert here.conversations() == ["abd"]

    there.pull()
    assert here.conversations() == ["abc", "abd"]


def test_a_running_agent_keeps_its_copy_at_either_end(here, there, capsys):
    there.teleport()
    with there.run_agent():
        assert there.teleport(rejoin=True) == []
        here.say("b")
        assert there.teleport(rejoin=True)
    assert there.conversations() == ["a", "ab"]

    there.say("b")
    there.say("c")
    with here.run_agent():
        select_agent(AgentOptions(), here.place.cwd)
        there.pull()
    assert "Pi is still running here" in capsys.readouterr().err
    assert here.conversations() == ["ab", "abc"]


def test_the_longer_comes_home_and_both_if_both_moved_on(here, there, capsys):
    there.teleport()
    there.say("b")
    there.pull()
    assert here.conversations() == ["ab"]
    assert f"pi --session {ID}" in capsys.readouterr().err

    here.say("c")
    there.pull()
    assert here.conversations() == ["abc"]

    there.say("d")
    there.pull()
    assert here.conversations() == ["abc", "abd"]
    assert "both copies are kept" in capsys.readouterr().err

    before = here.files()
    there.pull()
    assert here.files() == before

    there.say("e")
    there.pull()
    assert here.conversations() == ["abc", "abde"]


def test_a_conversation_begun_there_comes_home_and_no_settings_do(here, there, capsys):
    there.pull()
    assert capsys.readouterr().err == ""

    there.teleport()
    there.say("b")
    there.say("x", id=str(uuid.uuid4()))
    (there.place.home / ".pi/agent/settings.json").write_text('{"shellPath": "/tmp/x"}')
    there.pull()

    assert here.conversations() == ["ab", "x"]
    assert os.listdir(here.place.home / ".pi/agent") == ["sessions"]


def test_every_conversation_begun_there_comes_home(here, there):
    there.teleport()
    for number, text in enumerate("xyz", 10):
        there.say(text, id=str(uuid.UUID(int=number)))
    there.pull()
    assert here.conversations() == ["a", "x", "y", "z"]

    before = here.files()
    there.pull()
    assert here.files() == before


def test_an_unreadable_agent_there_holds_up_no_other(here, there):
    there.teleport()
    there.say("b")
    database = there.place.home / ".local/share/opencode/opencode.db"
    database.parent.mkdir(parents=True)
    database.write_text("not a database")
    with pytest.raises(OnggiError, match="OpenCode's conversations cannot be read"):
        there.pull()
    assert here.conversations() == ["ab"]


@pytest.mark.parametrize("name", ["AGENTS.md", "settings.json"])
def test_settings_changed_there_are_not_lost(here, there, capsys, name):
    ours, theirs = (end.place.home / ".pi/agent" / name for end in (here, there))
    for theme in ("first", "second"):
        ours.write_text(json.dumps({"theme": theme}))
        there.teleport()
        assert theme in theirs.read_text()

    theirs.write_text('{"theme": "theirs"}')
    there.teleport()
    there.teleport()
    assert "theirs" in theirs.read_text()
    assert "both ends. Yours apply" not in capsys.readouterr().err

    ours.write_text('{"theme": "third"}')
    there.teleport()
    assert "third" in theirs.read_text()
    (kept,) = theirs.parent.glob("*.kept-*")
    assert "theirs" in kept.read_text()
    assert str(kept) in capsys.readouterr().err


def test_turns_that_were_not_pulled_are_named(here, there):
    def named(root=here.place.cwd):
        return download.unpulled(there.helper, WORKSPACE, str(there.place.cwd), root)

    there.teleport()
    here.say("b")
    assert named() == []
    there.say("c")
    assert named() == [f"turns of the Pi conversation {ID}"]
    assert here.conversations() == ["ab"]
    there.pull()
    assert named() == []

    workspace = SimpleNamespace(id=WORKSPACE, directory=str(there.place.cwd))
    assert describe_conversations(there.ssh, workspace) == named(root=None) != []


def test_a_note_that_counts_as_a_message_is_no_turn_to_keep(here, there):
    codex = registry.adapter("codex")

    def say_here(*texts):
        said = [
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
            for text in texts
        ]
        header = {"type": "session_meta", "payload": {"id": ID, "cwd": "/", "source": "cli"}}
        entries = [header, *({"type": "response_item", "payload": each} for each in said)]
        codex.import_bundle(here.place, Bundle("codex", ID, {ROLLOUT: lines.encode(entries)}))

    here.file().unlink()
    say_here("a")
    there.teleport()
    assert codex.count(codex.export(there.place, ID)) == 2
    say_here("a", "b")
    before = here.files()
    there.pull()
    assert here.files() == before
    assert ID in there.teleport()
    assert len(there.files()) == 1


def test_a_loss_fails_in_either_direction(here, there):
    with pytest.raises(OnggiError, match="Only 0 of the conversation's 1 messages"):
        there.teleport(via=lying(there.helper, "arrive", lambda _: {"messages": 0}))
    there.teleport()
    before = here.files()
    with pytest.raises(OnggiError, match="has 2 messages, but 1 arrived"):
        there.pull(lying(there.helper, "export", lambda _: {"messages": 2}))
    there.file().unlink()
    with pytest.raises(OnggiError, match="down to 0 of the 1 messages"):
        there.pull()
    there.pull()
    assert here.files() == before


def rebundled(**changes):
    return lambda reply: {"bundle": json.dumps(json.loads(reply["bundle"]) | changes)}


@pytest.mark.parametrize(
    ("operation", "change"),
    [
        ("list", lambda _: {"conversations": [["pi", "/elsewhere", ID]]}),
        ("list", lambda _: {"conversations": [7]}),
        ("export", lambda _: {"bundle": "{"}),
        ("export", lambda _: {"turns": -5}),
        ("export", rebundled(id="another")),
        ("export", rebundled(files={"../settings.json": ""})),
    ],
)
def test_a_senseless_reply_changes_no_conversation(here, there, operation, change):
    there.teleport()
    there.say("b")
    before = here.files()
    with pytest.raises(OnggiError):
        there.pull(lying(there.helper, operation, change))
    assert here.files() == before


def test_what_the_flags_choose(here):
    cwd, empty = here.place.cwd, here.place.home
    assert select_agent(AgentOptions(), cwd).bundle.id == ID
    assert select_agent(AgentOptions(), cwd, ["make"]).bundle.id == ID
    fresh = select_agent(AgentOptions(fresh=True), cwd)
    assert (fresh.adapter.name, fresh.bundle) == ("pi", None)
    other = select_agent(AgentOptions("codex"), cwd)
    assert (other.adapter.name, other.bundle) == ("codex", None)
    assert select_agent(AgentOptions(), empty) is None
    assert select_agent(AgentOptions(), cwd, cloning=True) is None
    assert select_agent(AgentOptions(fresh=True), cwd, ["make"]) is None
    for options, directory, command, words in (
        (AgentOptions(prompt="go"), empty, (), "name an agent"),
        (AgentOptions(prompt=" "), cwd, (), "is empty"),
        (AgentOptions(yolo=True), cwd, ["make"], "COMMAND replaces"),
        (AgentOptions("nobody"), cwd, (), "no agent named"),
    ):
        with pytest.raises(UsageError, match=words):
            select_agent(options, directory, command)


def offer(here, url="https://model.test:8443/v1", key=KEY, yes=False):
    folder = here.place.home / ".pi/agent"
    models = {"providers": {"mock": {"baseUrl": url, "apiKey": key}}}
    (folder / "models.json").write_text(json.dumps(models))
    choice = select_agent(AgentOptions(), here.place.cwd)
    assert KEY.encode() not in b"".join(choice.settings.values())
    client = SimpleNamespace(server_name="a server")
    return model_keys.offer(client, choice.adapter, choice.access, into=None, held=set(), yes=yes)


def test_a_model_key_goes_only_with_consent_and_only_over_tls(here):
    assert (offer(here).host, offer(here).key) == ("model.test:8443", None)
    assert offer(here, yes=True).key == KEY
    assert offer(here).key is None
    assert offer(here, "http://model.test", yes=True).key is None
    assert offer(here, "https://localhost", yes=True) is None

    client = SimpleNamespace(server_name="a server")
    model_keys.forwarding(client, "model.test:8443").remember(True)
    assert offer(here).key == KEY
    assert model_keys.forget(client, "model.test:8443")
    assert offer(here).key is None
    model_keys.forwarding(client, "model.test:8443").remember(False)
    assert offer(here, yes=True).key is None


def test_a_subscriber_is_guided_once(here, capsys):
    login = {"mock": {"type": "oauth", "refresh": KEY}}
    (here.place.home / ".pi/agent/auth.json").write_text(json.dumps(login))
    for guided in (True, False):
        assert offer(here, key=None, yes=True).key is None
        assert ("subscription" in capsys.readouterr().err) == guided
    assert onggi.state.answers.remembered("guided to a token for pi")


@pytest.mark.parametrize(
    ("spelling", "advice"), [(as_flag, "--skip-session"), (as_argument, "conversation=False")]
)
def test_a_conversation_that_cannot_move_names_the_way_to_leave_it(here, spelling, advice):
    os.truncate(here.file(), MAX_BYTES + 1)
    with pytest.raises(UsageError) as raised:
        select_agent(AgentOptions("pi"), here.place.cwd)
    raised.value.respell(spelling)
    assert str(raised.value).endswith(f"files. To start a new conversation, pass {advice}.")
