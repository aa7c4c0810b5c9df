"""How the table, the JSON and the browser show agents' states and blocked hosts."""

import dataclasses
import json

import pytest

from onggi.api.models import BlockedHost, Quota, Session, Usage, Workspace
from onggi.commands.workspaces import remote_sessions
from onggi.workspaces import blocked_hosts
from tests.cli.picker.test_app import drive, screen, sees

THEN = "2026-01-01T00:00:00Z"
HINT = "onggi egress allow 0123abcd docs.test:443"
WORKSPACE = Workspace(
    *("0123abcd-0", "app", "ready", "", "/", {}, THEN),
    sessions=[
        Session("one", True, None, False, "/", THEN, THEN, "pi", "working"),
        Session("two", True, None, False, "/", THEN, THEN, "pi", "waiting"),
        Session("shell", True, None, False, "/", THEN, THEN),
    ],
    blocked=[
        BlockedHost("\x1b[2J[red]$(x)", 443, "not-listed", THEN, True),
        BlockedHost("denied.test", 22, "denied", THEN, False),
        BlockedHost("docs.test", 443, "not-listed", THEN, True),
        BlockedHost("2001:db8::1", 80, "not-listed", THEN, True),
    ],
)


class Listing:
    server_name = "here"

    def workspaces(self, quick=False):
        return [WORKSPACE]

    def quota(self):
        used = dict.fromkeys(("Sandboxes", "CpuMillicores", "RamBytes", "PvcSizeBytes"), 1)
        return Quota(Usage(used, {}), Usage(used, {}))


def test_the_table_and_the_json(monkeypatch, capsys):
    monkeypatch.setattr("onggi.api.client.Client", Listing)
    remote_sessions()
    table, notes = capsys.readouterr()
    assert "one (working), two (waiting), shell " in table
    assert r"\x1b[2J[red]$(x), denied.test:22, docs.test +1" in table
    assert HINT in notes
    remote_sessions(as_json=True)
    (listed,) = json.loads(capsys.readouterr().out)
    assert [each["agent_state"] for each in listed["sessions"]] == ["working", "waiting", None]
    assert [each["port"] for each in listed["blocked"]] == [443, 22, 443, 80]


@pytest.mark.parametrize(
    ("which", "command"),
    [(0, "log 0123abcd"), (1, "log 0123abcd"), (3, "allow 0123abcd '[2001:db8::1]:80'")],
)
def test_the_hint_is_safe_to_paste_and_offers_no_useless_grant(which, command):
    workspace = dataclasses.replace(WORKSPACE, blocked=[WORKSPACE.blocked[which]])
    assert blocked_hosts.hint(workspace).endswith(f"onggi egress {command}")


def test_the_browser():
    async def script(pilot, _rows):
        for text in ("working", "waiting", "running", "blocked: ", HINT):
            await sees(pilot, text)
        assert r"Blocked: \x1b[2J[red]$(x), denied.test:22, docs.test" in screen(pilot.app)
        await pilot.press("slash", *"waiting", "enter")
        await sees(pilot, "working", present=False)
        await sees(pilot, "└ two")

    drive(Listing(), script)
