"""As from `--git-repo "$URL"` with no URL set, which must not send the local tree."""

import pytest
from typer.testing import CliRunner

import onggi
from onggi.commands.app import app
from onggi.errors import UsageError

SHARED = ("--git-repo", "--branch", "--template", "--workspace", "--include", "--agent", "--tag")


@pytest.fixture(autouse=True)
def no_server(monkeypatch, tmp_path):
    monkeypatch.setenv("ONGGI_HOME", str(tmp_path))
    monkeypatch.setattr(
        "onggi.connection.transport.Transport.request", lambda *_, **__: pytest.fail("asked")
    )
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "words",
    [
        *(("teleport", flag) for flag in SHARED),
        *(("run", "task", flag) for flag in (*SHARED, "--git-token-env", "--model-key-env")),
        ("secret", "set", "NAME", "--host", "a.test", "--workspace"),
        ("fork", "workspace", "--to"),
    ],
    ids=" ".join,
)
def test_a_command_refuses_one(words):
    refusal = CliRunner().invoke(app, [*words, ""]).exception
    assert isinstance(refusal, UsageError)
    assert str(refusal) == f"{words[-1]} is empty; give it a value, or leave it out"


@pytest.mark.parametrize("name", ["directory", "git_repo", "branch", "template", "into", "include"])
def test_the_sdk_refuses_one(name):
    with pytest.raises(UsageError, match=" is empty"):
        onggi.Client().teleport(**{name: ""})
