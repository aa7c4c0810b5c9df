"""What `run` settles before it asks a server for anything, and how it shows what comes back."""

import io
from dataclasses import fields, replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onggi.api.models import Secret
from onggi.api.run_models import Event, Limits, Run, RunOptions
from onggi.commands import amounts, run_output
from onggi.commands.prompts import read_prompt
from onggi.commands.run import parse_environment_secrets
from onggi.conversations.selection import AgentOptions, select_agent
from onggi.errors import UsageError
from onggi.workspaces.runs.start import start_run
from onggi.workspaces.teleport.named_credentials import NamedCredentials
from onggi.workspaces.teleport.request import Consent, Source

STORED = Secret("ANTHROPIC_API_KEY", ["api.anthropic.com"], "plain", "p", None, "", [], "")


@pytest.fixture(autouse=True)
def bare_home(tmp_path, monkeypatch):
    environment = {"HOME": str(tmp_path), "ONGGI_HOME": str(tmp_path / "onggi"), "PATH": ""}
    monkeypatch.setattr("os.environ", environment)
    return environment


def test_amounts_read_as_people_write_them():
    assert [amounts.tokens(each) for each in ("7", "50k", "1.1K", "2m")] == [7, 50000, 1100, 2e6]
    assert [amounts.seconds(each) for each in ("90", "0.5s", "1h30m")] == [90, 0.5, 5400]
    assert amounts.moment("2026-01-31T00:00Z") == datetime(2026, 1, 31, tzinfo=UTC)
    assert (amounts.moment("30d") - amounts.moment("45d") + timedelta(hours=1)).days == 15


@pytest.mark.parametrize("text", ["", "0", "-1", "nan", "1e3", "5x", "1h30", "9" * 99])
@pytest.mark.parametrize("parse", [amounts.tokens, amounts.seconds, amounts.moment])
def test_a_senseless_amount_is_refused(parse, text):
    with pytest.raises(UsageError, match="write"):
        parse(text)


def test_a_prompt_file_is_read_as_saved_or_refused_with_the_cause(tmp_path):
    file = tmp_path / "task.md"
    file.write_bytes("\ufeffFix\r\n김치\r\n".encode())
    assert read_prompt(None, str(file)) == "Fix\n김치"
    for content, cause in (("Fix".encode("utf-16"), "not UTF-8"), (b"x" * 2**20, "too long")):
        file.write_bytes(content)
        with pytest.raises(UsageError, match=cause):
            read_prompt(None, str(file))


@pytest.mark.parametrize(
    ("task", "source", "credentials", "cause"),
    [
        ({"prompt": " "}, {}, {}, "no prompt"),
        ({"prompt": "x" * 120_001}, {}, {}, "over 120000 bytes"),
        ({"prompt": "a\0"}, {}, {}, "NUL"),
        ({"until": ""}, {}, {}, "always pass"),
        ({"limits": Limits(timeout=1e9)}, {}, {}, "--timeout"),
        ({"tags": {"a": "b" * 65}}, {}, {}, "64"),
        ({"remove": True}, {"workspace": "mine"}, {}, "--rm"),
        ({}, {"branch": "b"}, {}, "--git-repo"),
        ({}, {}, {"model_key_variable": "UNSET"}, r"\$UNSET is not set"),
        ({}, {}, {"git_token_variable": "LINES"}, "one line"),
        ({}, {}, {"from_environment": {"SET": ["*.a.test"]}}, "more than one host"),
        ({}, {}, {}, "--agent"),
    ],
)
def test_bad_input_is_refused_with_no_server(tmp_path, bare_home, task, source, credentials, cause):
    bare_home |= {"SET": "value", "LINES": "a\nb"}
    task = RunOptions(**{"prompt": "Fix it."} | task)
    named = NamedCredentials(**credentials)
    with pytest.raises(UsageError, match=cause):
        start_run(None, task, Source(tmp_path, **source), AgentOptions(), named, Consent())


@pytest.mark.parametrize("value", ["sk-ant-hidden", "ghp_hidden", "KEY=hidden"])
def test_a_value_given_in_place_of_a_name_is_not_repeated(value):
    for slip in (
        NamedCredentials(git_token_variable=value).check,
        lambda: parse_environment_secrets([value]),
    ):
        with pytest.raises(UsageError) as refusal:
            slip()
        assert "hidden" not in str(refusal.value)


def test_a_stored_key_serves_an_agent_with_no_settings_only_at_its_own_host(tmp_path):
    client = SimpleNamespace(secrets=lambda: [STORED], server_name="a server")
    choice, named = (
        select_agent(AgentOptions("pi"), tmp_path),
        NamedCredentials(stored=[STORED.name]),
    )

    def model(lent):
        return named.headless_agent(client, choice, lent, into=None, yes=True).model

    found = model(named.stored_secrets(client))
    assert (found.host, found.variable, found.key) == ("api.anthropic.com", STORED.name, None)
    with pytest.raises(UsageError, match=r"may go to a\.test, but"):
        model([replace(STORED, hosts=["a.test"])])
    with pytest.raises(UsageError, match="no model"):
        model([])
    with pytest.raises(UsageError, match="no stored secret OTHER"):
        NamedCredentials(stored=["OTHER"]).stored_secrets(client)


def shown(write, *events):
    out = io.StringIO()
    write([Event(0, "", 1, type, data) for type, data in events], out)
    return out.getvalue()


def test_pieces_of_output_are_joined_and_other_events_start_a_line():
    pieces = [("output", {"text": text}) for text in ("a", "b\r\n", "\tc")]
    check = ("check", {"passed": False, "exitCode": 2, "output": "no\n"})
    text = shown(run_output.write_text, *pieces, ("usage", {}), check)
    assert text == "ab\n\tc\n── check failed with status 2\n  no\n"


@given(
    st.sampled_from(["output", "message", "tool", "error", "check", "status", "new"]),
    st.text(st.sampled_from("a\x1b\x9b\r\n\x07\x08\u202e\ud800")) | st.none() | st.integers(),
)
def test_no_event_reaches_the_terminal_as_an_escape(type, value):
    names = ("text", "name", "summary", "output", "exitCode", "status", "reason")
    for write in (run_output.write_text, run_output.write_lines):
        assert shown(write, (type, dict.fromkeys(names, value))).replace("\n", "").isprintable()


@pytest.mark.parametrize("token", ["AKIAIOSFODNN7EXAMPLE", "ghp_abcdefgh", "HELD_IN_A_VARIABLE"])
def test_a_token_given_as_a_name_is_not_repeated(token, monkeypatch):
    monkeypatch.setenv("TOKEN", "HELD_IN_A_VARIABLE")
    with pytest.raises(UsageError, match="not set") as variable:
        NamedCredentials(git_token_variable=token).check()
    with pytest.raises(UsageError, match="no stored secret") as stored:
        NamedCredentials(stored=[token]).stored_secrets(
            SimpleNamespace(secrets=list, server_name="s")
        )
    assert token[3:] not in f"{variable.value} {stored.value}"


def test_the_reason_for_a_failure_is_given_in_its_own_words():
    blank = Run(**{each.name: "" for each in fields(Run)})
    run = replace(blank, id="1", status="failed", turns=1, tokens=2, reason="the job is failed")
    assert run_output.outcome(run)[0] == "Run 1 failed after 1 turn and 2 tokens: the job is failed"
