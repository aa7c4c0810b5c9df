"""The docs name only what exists, and leave no command or setting out."""

import re
from pathlib import Path

import typer

from onggi.main import app
from onggi_controller.settings import Settings

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
MANUAL = "\n".join(PAGES.values())


def test_each_promise_names_tests_that_exist():
    source = "\n".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    threats = PAGES[ROOT / "docs/security.md"].partition("| Threat |")[2].partition("\n\n")[0]
    named = [re.findall(r"`(\w+)`", row.split("|")[3]) for row in threats.splitlines()[2:]]
    assert all(named)
    assert [name for row in named for name in row if f"def test_{name}(" not in source] == []


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_every_setting_is_described():
    assert [name for name in Settings.model_fields if f"ONGGI_{name.upper()}" not in MANUAL] == []


def test_every_command_and_flag_is_described():
    def words(command):
        for name, each in getattr(command, "commands", {}).items():
            yield name
            yield from (flag for option in each.params for flag in option.opts if "--" in flag)
            yield from words(each)

    assert [word for word in words(typer.main.get_command(app)) if word not in MANUAL] == []
