"""Tabs are saved in one sandbox, and revived in another that has a copy of its home."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from onggi_worker.sessions import known_agents, resume_command, saved
from onggi_worker.sessions.saved import SavedAgent, SavedTab
from tests.support.waiting import eventually
from tests.worker.keeper_harness import Sandbox

SOUND = SavedTab("/", 80, 24, "picture", "make", None, False, None)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.fixture
def new_sandbox(network, tmp_path_factory):
    made = []

    def make():
        made.append(Sandbox(tmp_path_factory.mktemp("sandbox"), network))
        return made[-1]

    yield make
    for each in made:
        each.close()


def tab(name, **fields):
    return {"name": name, "cwd": ".", "cols": 80, "rows": 24, "exitCode": None} | {
        "lastActivityAt": 1000.0,
        **fields,
    }


def test_tabs_return_from_what_was_saved_unasked(new_sandbox):
    before = new_sandbox()
    before.create("editor", r"printf '\e[?1049h\e[?1003h\e[31mdraft\e]0;half'; exec sleep 600")
    before.create("shell", None)
    before.attach("shell").send(b"cd /usr/share; echo here-$((6 * 7))\r")
    before.run("ended", "echo goodbye; exit 3")
    before.run("closed", "true")
    folder = before.home / saved.FOLDER
    awaited = {"editor": "draft", "shell": "here-42", "ended": '"exit_code": 3', "closed": ""}
    for name, text in awaited.items():
        eventually(lambda f=folder / name, text=text: f.exists() and text in f.read_text())
    before.close()
    after = new_sandbox()
    shutil.copytree(folder, after.home / saved.FOLDER)

    tabs = [tab(name) for name in ("editor", "shell", "ended", "unsaved")]
    for _ in range(2):
        reply = after.call("revive_sessions", tabs=tabs)
    after.kill_worker()

    codes = {each["name"]: each["exitCode"] for each in reply["sessions"]}
    assert codes == {"editor": None, "shell": None, "ended": 3, "unsaved": None}
    assert not (after.home / saved.FOLDER / "closed").exists()
    editor = after.attach("editor")
    assert "draft\n" in editor.until("`sleep 600` did not survive")
    assert not editor.screen.mode(1003)
    assert not editor.screen.mode(1049)
    shell = after.attach("shell")
    shell.send(b"echo in-$PWD\r")
    assert "here-42" in shell.until("in-/usr/share")
    ended = after.attach("ended")
    assert (ended.end()["code"], ended.screen.text().strip()) == (3, "goodbye")
    after.call("delete_session", name="ended")
    assert not (after.home / saved.FOLDER / "ended").exists()
    assert after.status("shell")["alive"]


def test_a_home_that_takes_no_saves_still_gives_shells(new_sandbox):
    sandbox = new_sandbox()
    (sandbox.home / ".local").write_text("in the way")
    sandbox.call("revive_sessions", tabs=[tab("main", agent="no-such")])
    sandbox.call("save_sessions")
    watcher = sandbox.attach("main")
    watcher.send(b"echo alive-$((6 * 7))\r")
    assert "This is a new shell" in watcher.until("alive-42")


def test_a_keeper_with_quiet_sessions_has_no_timer(new_sandbox):
    sandbox = new_sandbox()
    sandbox.create("quiet", "exec sleep 600")

    def waits_forever():
        # The fifth argument of select and of pselect6 is the time-out.
        words = Path(f"/proc/{sandbox.keeper}/syscall").read_text().split()
        return len(words) > 5 and int(words[1], 16) > 3 and words[5] == "0x0"

    eventually(waits_forever)


@pytest.mark.parametrize(
    "damage",
    [
        {"cols": "80"},
        {"cwd": "a\0b"},
        {"picture": None},
        {"exit_code": 256},
        {"agent": []},
        {"agent": {"name": "pi"}},
        {"unknown": 1},
        {"picture": "x" * saved.MAX_FILE_BYTES},
    ],
    ids=lambda damage: next(iter(damage)),
)
def test_a_damaged_save_counts_as_missing(home, damage):
    saved.write("main", SOUND)
    assert saved.read("main") == SOUND
    path = home / saved.FOLDER / "main"
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    assert saved.read("main") is None


def test_only_a_plain_file_is_read(home):
    saved.write("main", SOUND)
    os.mkfifo(home / saved.FOLDER / "pipe")
    (home / saved.FOLDER / "link").symlink_to("main")
    (home / saved.FOLDER / "deep").write_text("[" * 100_000)
    assert [saved.read(name) for name in ("pipe", "link", "deep")] == [None] * 3


def test_a_huge_picture_keeps_its_last_lines(home):
    picture = "".join(f"김치 {n}\r\n" for n in range(100_000))
    saved.write("main", SavedTab("/", 80, 24, picture, "", None, False, None))
    assert (kept := saved.read("main").picture).startswith("김치 ")
    assert picture.endswith(kept)


def conversation(home, id, modified):
    path = home / ".pi/agent/sessions/--usr--" / f"{id}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    header = {"type": "session", "version": 3, "id": id, "cwd": "/usr"}
    message = {"type": "message", "id": "m", "message": {"role": "user", "content": "Hi."}}
    path.write_text(f"{json.dumps(header)}\n{json.dumps(message)}\n")
    os.utime(path, (modified, modified))
    return str(path)


def agent(started_at, drew_at, named="", name="pi", yolo=False):
    return SavedAgent(name, "/usr", {}, yolo, named, False, started_at, drew_at, 1000.0)


def test_each_agent_gets_its_own_conversation(home):
    old, first, second, _of_a_later_run = (
        conversation(home, f"c{at}", at) for at in (100, 200, 205, 900)
    )
    agents = {
        "first": agent(150, 200),
        "second": agent(150, 205),
        "given": agent(150, 300, named=old),
        "fresh": agent(950, 960),
    }
    last_words = {name: argv[-1] for name, (_, argv) in resume_command.commands(agents).items()}
    assert last_words == {"first": first, "second": second, "given": old, "fresh": "pi"}


def test_an_agent_that_moved_on_or_wrote_as_it_stopped_is_followed(home):
    given, newer = conversation(home, "given", 160), conversation(home, "newer", 200)
    assert resume_command.commands({"main": agent(150, 200, given)})["main"][1][-1] == newer
    last = conversation(home, "last", 1001)
    assert resume_command.commands({"main": agent(150, 200, given)})["main"][1][-1] == last


def test_kimchi_resumes_an_uploaded_history(home):
    (history := home / "main-12345678.jsonl").write_text("{}\n")
    saved_agent = agent(0, time.time(), str(history), "kimchi", yolo=True)
    _, argv = resume_command.commands({"main": saved_agent})["main"]
    assert argv[-4:] == ["kimchi", "--session", str(history), "--yolo"]


def test_a_described_agent_resumes(home):
    (home / "talks-usr").mkdir()
    (home / "talks-usr/one.jsonl").write_text("{}\n")
    description = {"command": ["mine"], "conversations": "~/talks{cwd}/{id}.jsonl"}
    known_agents.remember("mine", description | {"resume": ["--go-on", "{id}"]})
    _, argv = resume_command.commands({"main": agent(0, time.time(), name="mine")})["main"]
    assert argv[-3:] == ["mine", "--go-on", "one"]


def test_a_resumed_agent_gets_the_current_placeholder_and_gateway(home, monkeypatch):
    monkeypatch.setattr(resume_command, "user_environment", lambda: {"KIMCHI_API_KEY": "new"})
    monkeypatch.setattr(resume_command, "model_endpoint", lambda: "https://gateway.test")
    (config := home / ".config/kimchi/config.json").parent.mkdir(parents=True)
    config.write_text('{"apiKey": "old"}')
    assert "main" in resume_command.commands({"main": agent(0, time.time(), name="kimchi")})
    found = json.loads(config.read_text())
    assert (found["apiKey"], found["llmEndpoint"]) == ("new", "https://gateway.test")
