"""The SDK and the command line share their checks, and each names options in its own way."""

import inspect

import pytest
import typer

import onggi
from onggi.commands.app import app
from onggi.options import Option, as_flag
from onggi.sdk.runs import Runs
from onggi.sdk.spelling import as_argument
from onggi.state import directories
from tests.support.repositories import make_repository


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("ONGGI_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(
        "onggi.connection.transport.Transport.request", lambda *_, **__: pytest.fail("asked")
    )
    return make_repository(tmp_path / "project")


@pytest.mark.parametrize(
    "option", [each for each in Option if each is not Option.COMMAND], ids=lambda each: each.name
)
def test_each_front_end_has_the_option_that_it_names(option):
    commands = typer.main.get_command(app).commands
    flags = {f for name in ("teleport", "run") for each in commands[name].params for f in each.opts}
    calls = (onggi.Client.teleport, Runs.start)
    arguments = {name for call in calls for name in inspect.signature(call).parameters}
    assert as_flag(option) in flags
    assert as_argument(option).partition("=")[0] in arguments


def test_a_refusal_names_the_argument_and_leaves_the_users_text_alone(project):
    (project / "my --force notes").write_text("new")
    with pytest.raises(onggi.UsageError) as refusal:
        onggi.Client().teleport(project)
    assert "my --force notes\nCommit them, or pass allow_dirty=True to" in str(refusal.value)
    assert Option.ALLOW_DIRTY in refusal.value.parts


def test_a_warning_from_a_lower_layer_reaches_the_program_and_not_stderr(
    project, monkeypatch, capsys
):
    monkeypatch.chdir(project)
    said = []
    client = onggi.Client(on_progress=said.append)
    directories.remember(client.api.transport.address, project, "a-workspace")
    [record] = (project.parent / "home").rglob("directories/*.json")
    record.write_text("{")
    monkeypatch.setattr(client.api, "trashed", list)
    with pytest.raises(onggi.UsageError, match="this directory has no workspace"):
        client.open()
    assert [each.startswith(f"warning: {record} was damaged") for each in said] == [True]
    assert capsys.readouterr().err == ""
