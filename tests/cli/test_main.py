import subprocess
import sys

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from onggi.api.client import Client
from onggi.errors import UsageError
from onggi.main import app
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


def test_starting_the_cli_loads_nothing_heavy():
    script = "import sys, onggi.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"httpx", "pydantic", "pyghostty", "rich", "websockets"} & set(loaded)


def test_a_command_loads_no_other_and_its_parser_nothing_heavy():
    script = (
        "import sys, onggi.main, onggi.api.client\n"
        "onggi.main.app(['exec', '--help'], standalone_mode=False)\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "onggi.commands.shell" in loaded
    assert not {"httpx", "pydantic", "rich", "onggi.commands.teleport"} & set(loaded)
