import subprocess
import sys
from unittest import mock

import pytest
import typer
from hypothesis import example, given
from hypothesis import strategies as st
from typer.testing import CliRunner

from onggi import main
from onggi.api.client import Client
from onggi.commands import over_ssh
from onggi.commands.app import app
from onggi.errors import UsageError
from onggi.text import printable


@given(st.text(st.characters(categories=["Cc", "Cf", "Cs", "L", "Z"])))
def test_no_control_character_is_printed(text):
    assert printable(text).isprintable()


def test_on_macos_the_cli_says_how_to_reach_a_server(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setenv("ONGGI_HOME", str(tmp_path))
    monkeypatch.delenv("ONGGI_ENDPOINT", raising=False)
    with pytest.raises(UsageError, match="onggi login URL"):
        Client()


def test_the_help_groups_every_command_and_cuts_no_summary_short():
    commands = typer.main.get_command(app).commands
    groups = [name for name, each in commands.items() if hasattr(each, "commands")]
    pages = {
        name: " ".join(CliRunner().invoke(app, [*name.split(), "--help"]).output.split())
        for name in ("", *groups)
    }
    assert "Commands:" not in pages[""]
    assert "Move work there and back: teleport Move" in pages[""]
    for group, page in pages.items():
        for name, command in (commands[group].commands if group else commands).items():
            first_sentence = " ".join(command.help.split()).partition(". ")[0]
            assert f" {name} {first_sentence}" in page.replace("- ", "-")


@pytest.mark.parametrize(("typed", "meant"), [("ls", "remote-sessions"), ("telport", "teleport")])
def test_an_unknown_command_names_the_one_that_was_meant(typed, meant):
    result = CliRunner().invoke(app, [typed])
    assert result.exit_code == 2
    assert f"Did you mean '{meant}'?" in result.output


def test_starting_the_cli_loads_nothing_heavy():
    script = "import sys, onggi.main, onggi.commands.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"httpx", "pydantic", "pyghostty", "rich", "websockets"} & set(loaded)


def test_a_command_loads_no_other_and_its_parser_nothing_heavy():
    script = (
        "import sys, onggi.commands.app, onggi.api.client\n"
        "onggi.commands.app.app(['exec', '--help'], standalone_mode=False)\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "onggi.commands.shell" in loaded
    assert not {"httpx", "pydantic", "rich", "onggi.commands.teleport"} & set(loaded)


def test_a_plain_exec_loads_no_parser():
    script = "import sys, onggi.main, onggi.commands.over_ssh; print(*sys.modules)"
    assert "typer" not in subprocess.check_output([sys.executable, "-c", script], text=True).split()


@given(st.lists(st.sampled_from(["w", "", "--", "-", "-h", "--help", "--mode", "-l"]), max_size=5))
@example(["w", "--", "w", "--", "--help"])
@example(["", "--", "--mode"])
def test_exec_means_the_same_with_and_without_the_parser(arguments):
    def outcome(run):
        with mock.patch.object(over_ssh, "run_script", return_value=7) as ran:
            with pytest.raises(SystemExit) as ended:
                run(["exec", *arguments])
            return ended.value.code, ran.call_args_list

    assert outcome(main._run) == outcome(app)
