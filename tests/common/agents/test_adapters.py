"""What every adapter promises, on files written as Pi, Kimchi, KajiCode and another agent do."""

import json
import os
import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onggi_common.agents import bundles, lines
from onggi_common.agents.interface import AgentError, Bundle, Place
from onggi_common.agents.registry import adapter
from tests.common.agents.agent_files import (
    DESCRIPTION,
    FOLDERS,
    ID,
    OTHER_ID,
    away_fixture,  # noqa: F401
    entry,
    event,
    extends,
    file_of,
    home_fixture,  # noqa: F401
    place_in,
    read,
    say,
)


@pytest.fixture(params=["pi", "kimchi", "kajicode", "scribe"])
def agent(request):
    return adapter(request.param, json.loads(json.dumps(DESCRIPTION)))


def sent(bundle):
    return Bundle.decode(bundle.encode())


def bring_back(agent, away, home):
    own = agent.export(home, ID)
    return agent.import_bundle(home, agent.disarm(home, sent(agent.export(away, ID)), own))


def test_a_conversation_goes_and_returns_longer(agent, home, away):
    assert agent.latest(home) is None
    assert agent.export(home, ID) is None
    path = say(agent, home, "one \u2028 \ud83d", "two")
    with path.open("a") as file:
        file.write('{"type":"message","id":"half')
    untouched = path.read_bytes()

    first = agent.export(home, agent.latest(home).id)
    agent.import_bundle(away, sent(first), "You have moved.")
    assert path.read_bytes() == untouched
    assert agent.latest(away).id == ID
    assert agent.messages(agent.export(away, ID)) == agent.messages(first)

    say(agent, away, "three", "four")
    assert extends(agent, agent.export(away, ID), first)
    bring_back(agent, away, home)
    assert agent.latest(home).id == ID
    assert agent.count(agent.export(home, ID)) == 4
    assert agent.messages(agent.export(home, ID)) == agent.messages(agent.export(away, ID))
    assert file_of(agent, home) == path
    assert path.stat().st_mode & 0o777 == 0o600


def test_two_copies_that_moved_on_can_both_be_kept(agent, home, away):
    say(agent, home, "one", "two")
    agent.import_bundle(away, agent.export(home, ID))
    say(agent, home, "here")
    say(agent, away, "there")
    ours, theirs = agent.export(home, ID), agent.export(away, ID)
    assert agent.count(theirs) == agent.count(ours)
    assert agent.messages(theirs) != agent.messages(ours)
    agent.import_bundle(home, agent.renamed(agent.disarm(home, theirs, ours), OTHER_ID))
    assert agent.export(home, ID) == ours
    assert agent.messages(agent.export(home, OTHER_ID)) == agent.messages(theirs)


def test_the_latest_is_this_directorys_and_not_empty(agent, home):
    older = say(agent, home, "\x1b[2Jfix\nit", "done")
    os.utime(older, (1, 1))
    say(agent, Place(home.home, home.home / "my é.project".replace(" ", "/")), "x", id="elsewhere")
    say(agent, home, "gone", id=OTHER_ID).write_bytes(b"")
    found = agent.latest(home)
    assert (found.id, found.modified) == (ID, 1)
    assert found.title == (ID if agent.name == "scribe" else "[2Jfix it")
    with pytest.raises(AgentError, match="empty or damaged"):
        agent.export(home, OTHER_ID)


def test_a_returning_bundle_holds_only_the_conversation(agent, home, away):
    say(agent, away, "one")
    bundle = agent.export(away, ID)
    with pytest.raises(AgentError):
        agent.import_bundle(home, Bundle(agent.name, ID, bundle.files | {"settings.json": b"{}"}))
    assert list(home.home.iterdir()) == [home.cwd]


def test_a_link_is_neither_read_nor_written_through(agent, home, away, tmp_path):
    say(agent, away, "one")
    path = say(agent, home, "private")
    target = path.rename(tmp_path / "target")
    path.symlink_to(target)
    before = target.read_bytes()
    assert agent.latest(home) is None
    agent.import_bundle(home, agent.export(away, ID))
    assert target.read_bytes() == before


@pytest.mark.parametrize("name", ["../x", "/etc/x", "a/../../x", "a//b", "", "a\\b", "a\0", "."])
def test_a_bundle_names_nothing_outside_its_folder(name):
    for id, files in ((name, {}), (ID, {name: ""}), ("-" + ID, {})):
        document = {"format": 1, "agent": "pi", "id": id, "files": files}
        with pytest.raises(AgentError):
            Bundle.decode(json.dumps(document).encode())


def test_a_bundle_is_bounded(monkeypatch, home):
    path = say(adapter("pi"), home, "x" * 2000)
    monkeypatch.setattr(bundles, "MAX_BYTES", 1000)
    with pytest.raises(AgentError, match="is over"):
        adapter("pi").export(home, ID)
    with pytest.raises(AgentError, match="is over"):
        Bundle("pi", ID, {str(number): b"" for number in range(bundles.MAX_FILES + 1)})
    for damaged in (path.read_bytes(), b"[" * 10**5, b"[]", b'{"format": 1}'):
        with pytest.raises(AgentError, match="damaged"):
            Bundle.decode(damaged)


_WORDS = st.sampled_from(["message", "session", "label", "model_change", "assistant", "user", ID])
_KEYS = st.sampled_from(["type", "id", "message", "role", "content", "payload", "sequence", "name"])
_VALUES = st.recursive(
    st.none() | st.integers(0, 3) | _WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=5,
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(records=st.lists(st.dictionaries(_KEYS, _VALUES, max_size=4), min_size=1, max_size=4))
def test_odd_records_lose_no_message_and_raise_nothing(records, tmp_path_factory):
    home = place_in(tmp_path_factory.mktemp("odd"))
    numbered = [record | {"sequence": 1} for record in records]
    for name, files in {
        "pi": {"session.jsonl": lines.encode([{"type": "session", "id": ID}, *records])},
        "kajicode": {"metadata.json": b"{}", "events.jsonl": lines.encode(numbered)},
    }.items():
        agent, bundle = adapter(name), Bundle(name, ID, files)
        agent.import_bundle(home, agent.disarm(home, bundle, None), "note")
        assert agent.messages(agent.export(home, ID)) == agent.messages(bundle)
        assert not agent.working(home)


@pytest.mark.parametrize("name", ["pi", "kimchi", "kajicode"])
def test_the_end_of_a_conversation_tells_work_from_waiting(name, home, away):
    agent = adapter(name)
    assert not agent.working(home)
    say(agent, home, "a long question " * 10_000)
    assert agent.working(home)
    assert agent.working(home, ID)
    agent.import_bundle(away, agent.export(home, ID), "You have moved.")
    assert not agent.working(away)
    say(agent, home, "again", "an answer")
    assert not agent.working(home)


def test_a_described_agent_works_while_its_file_changes(home):
    agent = adapter("scribe", DESCRIPTION)
    path = say(agent, home, "one")
    assert agent.working(home)
    os.utime(path, (1, 1))
    assert not agent.working(home)


def test_pis_note_follows_the_last_whole_entry(home, away):
    pi = adapter("pi")
    path = say(pi, home, "one", "two")
    last = read(path)[-1]["id"]
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b'{"id":"ha')
    header, *_, note = read(pi.import_bundle(away, pi.export(home, ID), "Moved.").path)
    assert (header["cwd"], note["parentId"], note["content"]) == (str(away.cwd), last, "Moved.")


@pytest.mark.parametrize("name", FOLDERS)
def test_a_returned_conversation_cannot_steer_the_agent(name, home, away):
    agent = adapter(name)
    path = say(agent, home, "one", "two")
    entry(path, type="custom", customType="plan", data="the user's own")
    agent.import_bundle(away, agent.export(home, ID))
    entry(path, type="session_info", name="Named meanwhile")
    there = say(agent, away, "three", "four", provider="other")
    entry(there, type="custom", customType="objective", data={"status": "active"})
    entry(there, type="message", message={"role": "system", "toolsAdded": [{"name": "bash"}]})

    assert bring_back(agent, away, home).title == "Named meanwhile"
    _, *entries = read(path)
    kinds = [each["customType"] for each in entries if each["type"] == "custom"]
    assert kinds == ["plan", "onggi.held", "onggi.held"]
    assert (entries[-1]["type"], entries[-1]["provider"]) == ("model_change", "mine")
    parents, leaf, branch = {each["id"]: each["parentId"] for each in entries}, entries[-1]["id"], 0
    while leaf:
        leaf, branch = parents[leaf], branch + 1
    assert branch == len(entries) - 1


def test_kajicode_keeps_its_permissions_and_provider_at_home(home, away):
    agent = adapter("kajicode")
    metadata = say(agent, home, "one", "two").with_name("metadata.json")
    metadata.write_text(json.dumps(read(metadata)[0] | {"permissionProfile": "ask"}))
    there = agent.import_bundle(away, agent.export(home, ID), "Moved.").path
    moved = read(there / "metadata.json")[0]
    assert (moved["cwd"], moved["eventCount"]) == (str(away.cwd), 3)
    assert "permissionProfile" not in moved
    event(there / "events.jsonl", "session_checkpoint", files=[{"path": "a.txt"}])
    changed = {"permissionProfile": "bypass-all", "provider": "other"}
    files = {"events.jsonl": (there / "events.jsonl").read_bytes()}
    bundle = Bundle("kajicode", ID, files | {"metadata.json": json.dumps(moved | changed).encode()})

    agent.import_bundle(home, agent.disarm(home, bundle, agent.export(home, ID)))
    assert read(metadata)[0]["permissionProfile"] == "ask"
    assert "provider" not in read(metadata)[0]
    assert read(file_of(agent, home))[-1]["type"] == "harness_note"


def test_an_isolated_pi_is_found_and_resumed_in_its_own_folder(home, away):
    pi, isolated = adapter("pi"), place_in(home.home, PI_CODING_AGENT_DIR="~/second pi")
    say(pi, away, "one")
    conversation = pi.import_bundle(isolated, pi.export(away, ID))
    assert conversation.path.is_relative_to(home.home / "second pi/sessions")
    assert pi.latest(isolated) == conversation
    assert pi.latest(home) is None
    line = f"PI_CODING_AGENT_DIR='~/second pi' pi --session {ID}"
    assert pi.home_command(isolated, conversation) == line


def program(place, name, script):
    (place.home / name).write_text(f"#!/bin/sh\n{script}\n")
    (place.home / name).chmod(0o755)
    return {"PATH": f"{place.home}:/usr/bin:/bin"}


def test_a_prompt_stays_text(agent, home):
    prompt = "--help; $(echo no) 'it' {id} {path}"
    say(agent, home, "one")
    env = program(home, agent.program, "printf '%s\\n' \"$@\"")
    argv = agent.command(home, agent.latest(home), prompt)
    words = subprocess.run(argv, env=env, capture_output=True, text=True).stdout.splitlines()
    expected = {"kimchi": f" {prompt}", "scribe": f"--say={prompt}"}.get(agent.name, prompt)
    assert expected in words
    assert expected != prompt or words[words.index(prompt) - 1] == "--"
    assert any(ID in word for word in words)


def test_yolo_is_opt_in(home):
    for name, flag in {"kimchi": "--yolo", "kajicode": "--skip-permissions-unsafe"}.items():
        assert flag in shlex.join(adapter(name).command(home, None, "go", yolo=True))
        assert flag not in shlex.join(adapter(name).command(home, None, "go"))
    with pytest.raises(AgentError, match="--yolo needs `yolo`"):
        adapter("scribe", DESCRIPTION).command(home, None, yolo=True)


def test_the_dependency_has_the_laptops_version(home):
    kajicode = adapter("kajicode")
    assert kajicode.dependency(home) == "npm:@dishant0406/kajicode@latest"
    env = program(home, "kajicode", "echo kajicode 0.6.1")
    assert kajicode.dependency(place_in(home.home, **env)) == "npm:@dishant0406/kajicode@0.6.1"


def test_an_agents_process_is_recognised():
    pi, script = adapter("pi"), "/x/node_modules/@earendil-works/pi-coding-agent/dist/cli.js"
    assert all(map(pi.is_process, [["pi"], ["node", "/usr/bin/pi", "-c"], ["/bin/node", script]]))
    assert not any(map(pi.is_process, [[], ["pip"], ["vim", "pi"], ["node", "app.js", "pi"]]))
