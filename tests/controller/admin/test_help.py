"""The help of `onggi admin` looks like that of the rest of the CLI."""

import pytest
import typer
from typer.testing import CliRunner

from onggi_controller.commands import app


def walk(path, command):
    yield path, command
    for name, each in getattr(command, "commands", {}).items():
        yield from walk((*path, name), each)


COMMANDS = dict(walk(("admin",), typer.main.get_group(app).commands["admin"]))


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_help_is_plain_and_cuts_no_summary_short(path):
    shown = CliRunner().invoke(app, [*path, "-h"], prog_name="onggi")
    assert shown.exit_code == 0
    assert shown.output.startswith(f"Usage: onggi {' '.join(path)} ")
    assert shown.output.isascii()  # no boxes
    for each in getattr(COMMANDS[path], "commands", {}).values():
        assert each.help in " ".join(shown.output.split())
