"""Claude Code, Codex and OpenCode, on model-written samples of their formats."""

import json
import sqlite3
import tomllib

import pytest

from onggi_common.agents import lines
from onggi_common.agents.interface import AgentError, Bundle, Place
from onggi_common.agents.registry import adapter
from tests.common.agents.agent_files import extends

ID, OTHER_ID = (f"{digit * 8}-1111-4111-8111-111111111111" for digit in "12")
CLAUDE, CODEX, OPENCODE = map(adapter, ["claude", "codex", "opencode"])


@pytest.fixture
def home(tmp_path):
    return Place(tmp_path / "home", tmp_path / "home/project")


@pytest.fixture
def away(tmp_path):
    return Place(tmp_path / "away", tmp_path / "away/work")


def write(place, name, content):
    path = place.home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def claude(*texts, extra=(), tail=b""):
    entries = [
        {
            "type": (role := ("user", "assistant")[n % 2]),
            "uuid": f"u{n}",
            "parentUuid": f"u{n - 1}" if n else None,
            "cwd": "/old",
            "sessionId": ID,
            "message": {"role": role, "content": text, "stop_reason": "end_turn"},
        }
        for n, text in enumerate(texts)
    ]
    return Bundle("claude", ID, {"session.jsonl": lines.encode([*entries, *extra]) + tail})


def codex(*texts, extra=(), tail=b"", **header):
    entries = [("session_meta", {"id": ID, "cwd": "/old", "model_provider": "openai"} | header)]
    for n, text in enumerate(texts):
        said = {
            "type": "message",
            "role": ("user", "assistant")[n % 2],
            "content": [{"text": text}],
        }
        edge = {"type": ("task_started", "task_complete")[n % 2]}
        entries += [("response_item", said), ("event_msg", edge)]
    content = lines.encode(
        {"timestamp": f"t{n}", "ordinal": n, "type": kind, "payload": payload}
        for n, (kind, payload) in enumerate([*entries, *extra])
    )
    return Bundle("codex", ID, {"rollout.jsonl": content + tail})


def opencode(provider, *parts, **info):
    info |= {"id": "msg_1", "role": "user", "time": {"created": 1}}
    message = {
        "info": info | {"model": {"providerID": provider, "modelID": "m"}},
        "parts": [{"id": f"prt_{n}"} | part for n, part in enumerate(parts)],
    }
    document = {"info": {"title": "t", "permission": ["ARMED"]}, "messages": [message]}
    return Bundle("opencode", "ses_1", {"session.json": json.dumps(document).encode()})


in_files = pytest.mark.parametrize(("agent", "sample"), [(CLAUDE, claude), (CODEX, codex)])


@in_files
def test_a_conversation_is_found_where_it_was_imported_and_nowhere_else(agent, sample, home):
    assert agent.latest(home) is None
    assert agent.export(home, ID) is None
    sent = sample("fix\x1b the\nbug", "done", tail=b'{"half')
    agent.import_bundle(home, sent, "moved")
    assert (agent.latest(home).id, agent.latest(home).title) == (ID, "fix the bug")
    assert agent.count(agent.export(home, ID)) == 3
    assert extends(agent, agent.export(home, ID), sent)
    assert not agent.working(home)
    assert agent.latest(Place(home.home, home.home.with_name("home-project"))) is None


@in_files
def test_a_turn_without_its_end_is_work(agent, sample, home):
    agent.import_bundle(home, sample("a", "b", "c"))
    assert agent.working(home, ID)
    agent.import_bundle(home, sample("a", "b", "c", "d"))
    assert not agent.working(home, ID)


@in_files
def test_copies_that_both_moved_on_are_kept_side_by_side(agent, sample, home):
    ours, theirs = sample("a", "b", "ours"), sample("a", "b", "theirs")
    assert agent.count(ours) == agent.count(theirs)
    assert agent.messages(ours) != agent.messages(theirs)
    agent.import_bundle(home, ours)
    path = agent.import_bundle(home, agent.renamed(theirs, OTHER_ID)).path
    assert ID not in path.read_text()
    assert agent.messages(agent.export(home, ID)) == agent.messages(ours)
    assert agent.messages(agent.export(home, OTHER_ID)) == agent.messages(theirs)


@in_files
def test_an_emptied_file_is_an_error(agent, sample, home):
    agent.import_bundle(home, sample("a")).path.write_text("")
    with pytest.raises(AgentError, match="no messages"):
        agent.export(home, ID)


@pytest.mark.parametrize("sample", [claude("a"), codex("a"), opencode("p")], ids=lambda s: s.agent)
def test_only_a_conversation_is_imported(sample, home):
    (name,) = sample.files
    for bundle in (
        Bundle(sample.agent, sample.id, sample.files | {"settings.json": b"{}"}),
        Bundle(sample.agent, "memory", sample.files),
        Bundle(sample.agent, sample.id, {name: b'[]\n{"type": {}, "payload": {}}'}),
    ):
        with pytest.raises(AgentError, match="not a conversation"):
            adapter(sample.agent).import_bundle(home, bundle)
    assert not home.home.exists()


def test_claude_takes_no_permission_or_checkpoint_from_a_sandbox(home):
    checkpoint = {"type": "file-history-snapshot", "messageId": "mine"}
    CLAUDE.import_bundle(home, claude("a", "b", extra=[checkpoint]))
    armed = [
        {"type": "permission-mode", "permissionMode": "ARMED"},
        {"type": "file-history-snapshot", "snapshot": {"trackedFileBackups": {"/ARMED": {}}}},
        {"type": "attachment", "uuid": "x", "attachment": {"allowedTools": ["ARMED"]}},
        {"type": "user", "uuid": "y", "message": {}, "permissionMode": "ARMED", "slug": "ARMED"},
    ]
    theirs = claude("a", "b", extra=armed)
    stored = CLAUDE.import_bundle(home, CLAUDE.disarm(home, theirs, None)).path.read_bytes()
    assert b"ARMED" not in stored
    assert checkpoint in lines.records(stored)
    assert CLAUDE.messages(CLAUDE.export(home, ID)) == CLAUDE.messages(theirs)


def test_claude_carries_subagents_but_no_link(home):
    side = {"subagents/agent-a1.jsonl": b'{"type":"user"}\n'}
    folder = CLAUDE.import_bundle(home, Bundle("claude", ID, claude("a").files | side)).path.parent
    write(home, "private", "SECRET")
    (folder / ID / "subagents/agent-a2.jsonl").symlink_to(home.home / "private")
    assert set(CLAUDE.export(home, ID).files) == {"session.jsonl", *side}


def test_codex_appends_and_takes_no_policy_or_provider_from_a_sandbox(home):
    before = CODEX.import_bundle(home, codex("a", "b")).path.read_bytes()
    armed = [
        ("turn_context", {"approval_policy": "ARMED"}),
        ("event_msg", {"type": "thread_settings_applied", "thread_settings": {"x": "ARMED"}}),
    ]
    theirs = codex("a", "b", "c", extra=armed, model_provider="ARMED", dynamic_tools=["ARMED"])
    safe = CODEX.disarm(home, theirs, CODEX.export(home, ID))
    assert b"ARMED" not in safe.files["rollout.jsonl"]
    after = CODEX.import_bundle(home, safe).path.read_bytes()
    assert after.startswith(before)
    assert [each["ordinal"] for each in lines.records(after)] == list(range(7))


def test_codex_refuses_a_branch_that_would_arrive_without_its_start(home):
    CODEX.import_bundle(home, codex("a", history_base={"thread_id": OTHER_ID}))
    with pytest.raises(AgentError, match="another file"):
        CODEX.export(home, ID)


def test_opencode_takes_no_permission_provider_or_task_from_a_sandbox(home):
    theirs = opencode(
        "ARMED",
        {"type": "text", "text": "a"},
        {"type": "subtask", "prompt": "ARMED"},
        {"type": "patch", "files": ["/ARMED"]},
        {"type": "file", "url": "file:///ARMED"},
        tools={"ARMED": True},
    )
    safe = OPENCODE.disarm(home, theirs, opencode("mine"))
    assert b"ARMED" not in safe.files["session.json"]
    assert b"mine" in safe.files["session.json"]
    assert OPENCODE.messages(OPENCODE.renamed(safe, OTHER_ID)) == OPENCODE.messages(theirs)


def test_opencode_is_read_from_its_database(home):
    write(home, ".local/share/opencode/opencode.db", "")
    database = sqlite3.connect(home.home / ".local/share/opencode/opencode.db")
    database.executescript(f"""
        CREATE TABLE session (id, directory, parent_id, time_updated, title, slug, version,
                              time_created, time_archived);
        CREATE TABLE message (id, session_id, time_created, data);
        CREATE TABLE part (id, message_id, session_id, data);
        INSERT INTO session (id, directory, parent_id, time_updated, title) VALUES
            ('ses_2', '{home.cwd}', NULL, 1, 'mine'), ('ses_3', '{home.cwd}', 'ses_2', 2, 'child'),
            ('ses_4', '{home.cwd}', NULL, 3, 'empty');
        INSERT INTO message VALUES ('msg_2', 'ses_3', 1, '{{}}'),
            ('msg_1', 'ses_2', 1, '{{"role": "assistant", "time": {{"created": 1}}}}');
    """)
    database.close()
    assert OPENCODE.latest(home).title == "mine"
    assert OPENCODE.count(OPENCODE.export(home, "ses_2")) == 1
    assert OPENCODE.working(home)
    assert OPENCODE.export(home, "2").id == OPENCODE.renamed(opencode("p"), "2").id
    with pytest.raises(AgentError, match="of another OpenCode conversation"):
        OPENCODE.import_bundle(home, opencode("p"))


@pytest.mark.parametrize("agent", [CLAUDE, CODEX, OPENCODE], ids=lambda agent: agent.name)
def test_settings_travel_without_secrets_hooks_or_servers(agent, home, away):
    servers = {"x": {"env": {"A": "SECRET"}, "headers": {"B": "SECRET"}}}
    env = {"ANTHROPIC_API_KEY": "SECRET-key", "OTHER": "SECRET"}
    write(home, ".claude/settings.json", {"model": "chosen", "env": env, "hooks": {"x": "SECRET"}})
    write(home, ".claude/.credentials.json", {"refreshToken": "SECRET"})
    write(home, ".claude.json", {"mcpServers": servers})
    write(home, ".codex/auth.json", {"tokens": {"refresh_token": "SECRET"}})
    write(
        home,
        ".codex/config.toml",
        '\ufeffmodel = "chosen"\nmodel_provider = "p"\nnotify = ["SECRET"]\n'
        '[model_providers.p]\nbase_url = "https://p.test"\nhttp_headers = {A = "SECRET"}\n'
        'experimental_bearer_token = "SECRET-key"\n[mcp_servers.x]\nenv = {A = "SECRET"}\n'
        '[model_providers.q]\nbase_url = "https://u:SECRET@q.test"\n',
    )
    options = {"baseURL": "https://p.test", "apiKey": "SECRET-key", "headers": {"A": "SECRET"}}
    provider = {"options": options, "models": {"chosen": {"headers": {"A": "SECRET"}}}}
    config = json.dumps({"model": "p/chosen", "provider": {"p": provider}, "mcp": servers})
    write(home, ".config/opencode/opencode.jsonc", f"// Mine\n{config[:-1]}, /* end */ }}")
    carried = agent.settings(home)
    assert b"SECRET" not in b"".join(carried.values())
    assert b"chosen" in b"".join(carried.values())
    access = agent.model_access(home)
    assert access.key == "SECRET-key"
    agent.seed(away, carried)
    there = agent.model_access(Place(away.home, away.cwd, {access.variable: "placeholder"}))
    assert (there.url, there.key) == (access.url, "placeholder")


def test_a_subscription_is_guided_and_its_login_left_alone(home):
    write(home, ".claude/.credentials.json", {"claudeAiOauth": {"accessToken": "SECRET"}})
    write(home, ".codex/auth.json", {"tokens": {"access_token": "SECRET"}})
    write(home, ".local/share/opencode/auth.json", {"openai": {"type": "oauth", "key": "SECRET"}})
    found = [CLAUDE.model_access(home), CODEX.model_access(home)]
    found.append(OPENCODE.model_access(home, opencode("openai")))
    assert [(each.key, each.subscription) for each in found] == [(None, True)] * 3
    assert "`claude setup-token`" in found[0].advice


def test_codex_trusts_each_seeded_directory(away):
    other = Place(away.home, away.home / 'say "é🙂"')
    for place in (away, other):
        CODEX.seed(place, {})
    config = tomllib.loads((away.home / ".codex/config.toml").read_text())
    assert set(config["projects"]) == {str(away.cwd), str(other.cwd)}
