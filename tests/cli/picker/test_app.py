"""The picker, driven by Textual's pilot and in tmux, against a real controller."""

import asyncio
import contextlib
import dataclasses
import re
import time

import pytest
from textual import events

from onggi.api.client import Client
from onggi.api.models import Workspace
from onggi.connection import embedded
from onggi.picker.app import Picker, PickerState
from onggi.picker.requests import Listed
from onggi.picker.row_list import RowList
from onggi.workspaces.trash import Trash
from tests.support.repositories import make_repository
from tests.support.tmux import Tmux
from tests.support.waiting import eventually

HOME = "/home/sandbox"


@pytest.fixture
def client(laptop, monkeypatch):
    laptop.inhabit(monkeypatch)
    monkeypatch.setattr("onggi.picker.requests._REST_SECONDS", 0.2)
    with contextlib.closing(Client(stay_down=True)) as client:
        yield client


def make(client, name, *sessions):
    workspace = client.wake(client.create(name).id)
    for session in sessions:
        client.start_session(workspace.id, session, cwd=HOME)
    return workspace.id


def screen(app):
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


async def sees(pilot, text, *, present=True):
    deadline = time.monotonic() + 30
    while (text in screen(pilot.app)) != present:
        assert time.monotonic() < deadline, screen(pilot.app)
        await pilot.pause(0.05)


def drive(client, script):
    async def run():
        app = Picker(client, PickerState(client.workspaces(), client.quota()))
        async with app.run_test(size=(80, 24)) as pilot:
            await script(pilot, app.query_one(RowList))
            # As a user's quit does. The pilot would remove the widgets while news still arrives.
            app.exit()
            await asyncio.to_thread(eventually, lambda: not app.is_running)

    asyncio.run(run())


def test_it_updates_live_and_a_question_stays_with_its_row(client):
    async def script(pilot, rows):
        await sees(pilot, "You have no workspaces")
        await pilot.press("d", "y", "r", "enter", "down")
        first = make(client, "[bold]first[/]", "work")
        await sees(pilot, "└ work")
        await sees(pilot, "1 workspace ·")
        await pilot.press("d", "enter", "down", "d")
        await sees(pilot, "Delete session work of [bold]first[/]")
        client.delete_session(first, "work")
        client.start_session(first, "work", cwd=HOME)
        await pilot.press("y")
        await sees(pilot, "has already gone")
        assert client.find(first).session("work").alive

        replacement = client.find(first).session("work")
        while rows.rows[-1].session is None or rows.rows[-1].key[2] != replacement.started_at:
            await pilot.pause(0.05)
        await pilot.press("end", "d", "y")
        await sees(pilot, "└ work", present=False)
        assert client.find(first).sessions == []

        await pilot.press("d")
        second = make(client, "second")
        await sees(pilot, "second")
        assert rows.selected.workspace.id == first
        await sees(pilot, "Delete [bold]first[/]")
        await pilot.press("y")
        await sees(pilot, "Onggi  1 workspace ")
        assert [each.id for each in client.workspaces()] == [second]

        await pilot.press("r", *"dry [q", "enter")
        await sees(pilot, "Renamed second to dry [q.")
        assert client.find(second).name == "dry [q"
        for key in ("slash", *"ddyq"):  # all at once, as over a slow link
            pilot.app.post_message(events.Key(key, "/" if key == "slash" else key))
        await sees(pilot, "Nothing matches")
        await pilot.press("escape")
        await sees(pilot, "ready")
        client.delete(second)

    drive(client, script)


def test_it_hibernates_wakes_and_says_what_a_deletion_would_lose(client, laptop):
    project = make_repository(laptop.home / "jar", {"a.txt": "a\n"})
    workspace = laptop.teleport(project)["workspace"]
    laptop.sh(workspace, "echo new >unpulled.txt")

    async def script(pilot, rows):
        await pilot.press("d")
        await sees(pilot, "unpulled.txt")
        await pilot.press("n", "h", "y")  # the last is for a question, if it still counts as busy
        await sees(pilot, " hibernated ")
        await sees(pilot, "Hibernated by")
        await pilot.press("d")
        await sees(pilot, "checked")
        assert client.find(workspace).status == "hibernated"
        await pilot.press("n", "w")
        await sees(pilot, " ready ")
        await pilot.press("d")
        await sees(pilot, "It can be restored")
        await pilot.press("y")
        await sees(pilot, f"onggi restore {workspace[:8]}")

    drive(client, script)
    assert Trash(client).find("jar").id == workspace


def test_a_busy_workspace_is_hibernated_only_after_a_yes(client, monkeypatch):
    busy = Workspace("0" * 8, "jar", "ready", "", HOME, {}, "2026-01-01T00:00:00Z", [])
    busy, stopped = dataclasses.replace(busy, held_awake_by=["make in tab build"]), []
    monkeypatch.setattr("onggi.picker.requests.Requests.start", lambda _: None)
    monkeypatch.setattr("onggi.picker.requests.Requests.check", lambda *_: None)
    for verb in ("hibernate", "delete"):
        monkeypatch.setattr(f"onggi.picker.requests.Requests.{verb}", stopped.append)

    async def script(pilot, rows):
        pilot.app.post_message(Listed([busy], client.quota()))
        await sees(pilot, "held awake by make in tab build")
        await pilot.press("d", "y")  # too soon: the check has not answered
        await sees(pilot, "Looking in jar")
        await pilot.press("n", "h")
        await sees(pilot, "jar is busy with make in tab build")
        await pilot.press("n")
        assert stopped == []
        await pilot.press("h", "y")
        assert stopped == [busy]

    drive(client, script)


def test_a_long_list_keeps_its_cursor_in_view_and_names_are_text(client, monkeypatch):
    model = client.find(make(client, "model", "work"))
    client.delete(model.id)
    monkeypatch.setattr("onggi.picker.requests.Requests.start", lambda _: None)
    many = [
        dataclasses.replace(model, id=f"{n:08x}", name=f"w-{n}", message="\x1b[2J[red]\n界")
        for n in range(1000)
    ]

    async def script(pilot, rows):
        pilot.app.post_message(Listed(many[:900], client.quota()))
        await sees(pilot, r"\x1b[2J[red]\n界")
        assert "\x1b" not in screen(pilot.app)
        await pilot.press("end", "up")
        pilot.app.post_message(Listed(many, client.quota()))
        await sees(pilot, "1,000 workspaces")
        assert rows.selected.workspace.name == "w-0"
        await sees(pilot, "\n w-0 ")
        await pilot.press("slash", *"W-77 work", "enter")
        await sees(pilot, "11 of 1,000")
        await sees(pilot, "\n w-77 ")

    drive(client, script)


def test_enter_opens_the_overlay_and_leaving_it_comes_back(client, laptop):
    workspace = make(client, "visited", "work")
    with contextlib.closing(Tmux(laptop.env | {"NO_COLOR": "1"}, 80, 24)) as tmux:
        tmux.start(laptop.command([laptop.program, "remote-sessions"]))
        tmux.wait_for("└ work")
        assert not re.search(r"\x1b\[(3[0-8]|4[0-8])[;m]", "".join(tmux.lines("-e")))
        for keys, shown in ((["Enter"], "└ shell"), (["Down", "Enter"], "├ work")):
            tmux.press(*keys)
            tmux.wait_until(lambda: "ACTIVE" not in (text := tmux.text()) and "$" in text)
            tmux.enter("echo answer-$((6 * 7))")
            tmux.wait_for("answer-42")
            tmux.press("C-d")
            tmux.wait_for(shown)
        tmux.press("d")
        tmux.wait_for("Delete session work")
        tmux.press("n", "q")
        tmux.wait_for("status=0")
        assert tmux.state("alternate_on", "cursor_flag", "mouse_any_flag") == (0, 1, 0)
    assert [each.name for each in client.find(workspace).sessions] == ["work", "shell"]
    client.delete(workspace)


def test_it_outlasts_onggi_down_and_wakes_nothing(client, laptop):
    workspace = make(client, "sleeper", "work")

    async def script(pilot, rows):
        await asyncio.to_thread(laptop.run, "down")
        await sees(pilot, "`onggi down` stopped the controller")
        assert embedded.is_down()
        assert "sleeper" in screen(pilot.app)
        await asyncio.to_thread(laptop.run, "remote-sessions")
        await sees(pilot, "Not up to date", present=False)
        await sees(pilot, "hibernated")

    drive(client, script)
    assert client.find(workspace).status == "hibernated"
