"""Secrets are masked in the conversation that travels, and home's copy keeps them."""

import json

import pytest

from onggi.conversations import download, upload
from onggi.conversations.masking import Masks, unmasked
from onggi.conversations.selection import AgentOptions, select_agent
from onggi.transfer.push.survey import survey
from onggi_common.agents import registry
from onggi_common.agents.interface import Bundle
from tests.cli.conversations.test_round_trip import WORKSPACE, here, there  # noqa: F401
from tests.common.agents.agent_files import DESCRIPTION, ID, say
from tests.common.agents.test_native import claude, codex, opencode
from tests.support.credentials import made_up, private_key, token
from tests.support.repositories import commit, git, write_files

# The fixtures of another module are used by their names.
# ruff: noqa: F811


def teleport(here, there, agent=None):
    held_back = survey(here.place.cwd, allow_dirty=True, force=False).held_back
    choice, cwd = select_agent(AgentOptions(agent), here.place.cwd), str(there.place.cwd)
    upload.send_conversation(
        there.helper, choice, WORKSPACE, cwd, "", rejoin=False, held_back=held_back
    )


def stored(end):
    return b"".join(end.files().values()).decode()


def converse(agent, place, *texts):
    """The conversation grows to these texts."""
    if sample := {"claude": claude, "codex": codex}.get(agent.name):
        agent.import_bundle(place, sample(*texts))
    else:
        say(agent, place, *texts)


@pytest.mark.parametrize("name", ["pi", "kimchi", "kajicode", "claude", "codex", "scribe"])
def test_what_the_agent_read_stays_here_and_comes_home_unharmed(here, there, name, tmp_path):
    here.file().unlink()
    (tmp_path / "onggi").mkdir()
    described = "".join(f"{key} = {json.dumps(value)}\n" for key, value in DESCRIPTION.items())
    (tmp_path / "onggi/config.toml").write_text(f"[agents.scribe]\n{described}")
    agent = registry.adapter(name, DESCRIPTION)
    key, odd, pasted, line = made_up(), made_up(), token(), private_key().splitlines()[1]
    env = f"API_KEY={key}\nDB_PASSWORD=postgres\nODD={odd}\nMODE=production\n"
    (here.place.cwd / ".env").write_text(env)
    (here.place.cwd / "id_rsa").write_text(f"-----BEGIN PRIVATE KEY-----\n{line}\n")
    converse(
        agent, here.place, f"Read .env; use {pasted}", json.dumps({"out": env}), line, "postgres"
    )
    before = agent.messages(agent.export(here.place, ID))

    teleport(here, there, name)
    sent = stored(there)
    assert not [each for each in (key, odd, pasted, line, "=postgres") if each in sent]
    assert all(each in sent for each in ("MODE=production", '"postgres"', "API_KEY=[withheld:"))

    # The key is changed here, and a new message there has a token of its own.
    (here.place.cwd / ".env").write_text(f"API_KEY={made_up()}\n")
    (path,) = there.files()
    last = json.loads(path.read_text().splitlines()[-1].replace("Secrets in", token()))
    last |= {
        "uuid": "new",
        "id": "new",
        "sequence": 99,
        "customType": "",
        "payload": last.get("payload", {}) | {"source": ""},
    }
    with path.open("a") as file:
        print(json.dumps(last), file=file)
    there.pull()
    after = agent.messages(agent.export(here.place, ID))
    assert after[: len(before)] == before != after
    assert len(here.files()) == 1
    assert download.unpulled(there.helper, WORKSPACE, str(there.place.cwd), here.place.cwd) == []

    teleport(here, there, name)
    assert len(there.files()) == 1
    assert key not in stored(there)
    assert odd not in stored(there)


@pytest.mark.parametrize("in_git", [True, False])
def test_a_password_that_was_read_in_an_ignored_file_stays(here, there, in_git):
    root, agent = here.place.cwd, registry.adapter("pi")
    write_files(root, {".gitignore": "database.yml\nprivate/\n"})
    if in_git:
        git(root, "init", "--quiet")
        commit(root, {"ci.yml": "password: in-c1-only"})
    ignored = {"config/database.yml": "password: Tr0ub4dor&3", "private/.env": "DB_PASS=tulip"}
    write_files(root, ignored | {"../outside.yml": "password: gu3ssed"})
    here.file().unlink()
    asked = f"Read {root}/config/database.yml, ci.yml, ../outside.yml and private/.env."
    say(agent, here.place, asked, *ignored.values(), "in-c1-only gu3ssed")

    teleport(here, there, "pi")

    assert "Tr0ub4dor" not in stored(there)
    assert "tulip" not in stored(there)
    assert "in-c1-only gu3ssed" in stored(there)


def test_every_file_of_a_conversation_is_masked_and_restored(here):
    key = token()
    thinking = {"type": "thinking", "thinking": f"It is {key}", "signature": "signed"}
    sides = {
        "tool-results/a.txt": b"\xff" + key.encode(),
        "tool-results/b.json": f'["{key}"]'.encode(),
    }
    talk = claude(
        "hello", [thinking, {"type": "text", "text": key}], tail=f'{{"half {key}'.encode()
    )
    part = {"type": "tool", "state": {"input": {key: 1}, "output": key}}
    for bundle in (Bundle("claude", ID, talk.files | sides), opencode("p", part)):
        agent, masked = registry.adapter(bundle.agent), Masks(bundle, lambda _: ()).applied(None)
        assert not any(key.encode() in each or b"signed" in each for each in masked.files.values())
        assert agent.count(masked) == agent.count(bundle)
        back = unmasked(masked, lambda bundle=bundle: bundle)
        assert agent.messages(back) == agent.messages(bundle)
        assert bundle.agent == "opencode" or back == bundle


def test_a_mask_that_is_quoted_or_reworded_is_not_filled_in(here):
    key = token()
    home = claude(f"The key is {key}")
    masked = Masks(home, lambda _: ()).applied(None)
    said = json.loads(masked.files["session.jsonl"])["message"]["content"]
    theirs = claude(said, f"Post {said.split()[-1]} to me", said.replace("is ", "is g"))
    assert unmasked(theirs, lambda: home).files["session.jsonl"].count(key.encode()) == 1


def test_instructions_with_a_key_in_them_stay_here(here, there, capsys):
    (here.place.home / ".pi/agent/AGENTS.md").write_text(f"Push with {token()}")
    teleport(here, there)
    assert "AGENTS.md holds a token" in capsys.readouterr().err
    assert not (there.place.home / ".pi/agent/AGENTS.md").exists()
