"""Conversations come home from any folder, in a time that grows no faster than their number."""

import os
import uuid
from dataclasses import replace
from types import SimpleNamespace

import pytest

from onggi.conversations import download
from onggi.errors import OnggiError
from onggi.state import folders
from onggi_common.agents import registry
from onggi_common.agents.builtin.pi import index
from tests.cli.conversations.test_masking import converse
from tests.cli.conversations.test_round_trip import PI, WORKSPACE, here, lying, there  # noqa: F401
from tests.common.agents.agent_files import ID, say
from tests.support.repositories import git, make_repository

# The fixtures of another module are used by their names.
# ruff: noqa: F811


def inside(end, folder):
    (cwd := end.place.cwd / folder).mkdir(parents=True, exist_ok=True)
    return replace(end.place, cwd=cwd.resolve())


@pytest.mark.parametrize("name", ["pi", "kajicode", "claude", "codex"])
def test_one_that_was_begun_in_a_subfolder_comes_home_to_it(here, there, name):
    agent, home = registry.adapter(name), inside(here, "src/api")
    converse(agent, inside(there, "src/api"), "hello")
    there.pull()
    assert agent.latest(home).id == ID


def test_a_worktrees_come_to_the_project_and_others_are_named(here, there, capsys):
    there.place.cwd.rmdir()
    make_repository(there.place.cwd, {"src/a": "a"})
    for worktree in ("../feature", ".claude/worktrees/fix"):
        git(there.place.cwd, "worktree", "add", "--detach", worktree)
    (here.place.cwd / "out").symlink_to(here.place.home)
    begun = ["../feature/src", ".claude/worktrees/fix", "new", "out", ".."]
    for number, folder in enumerate(begun, 10):
        say(PI, inside(there, folder), folder, id=str(uuid.UUID(int=number)))
    src = inside(here, "src")
    there.pull()
    assert [each.title for each in PI.conversations(src)] == begun[:1]
    assert {each.title for each in PI.conversations(here.place)} == {"a", *begun[1:4]}
    stays = f"the Pi conversation {uuid.UUID(int=14)}, in {there.place.home}"
    assert stays in capsys.readouterr().err
    assert download.unpulled(there.helper, WORKSPACE, str(there.place.cwd), here.place.cwd) == [
        stays
    ]


@pytest.mark.parametrize("folder", ["../other", "/etc", 1])
def test_a_folder_outside_the_project_is_not_believed(there, folder):
    say(PI, place := inside(there, "src"), "hello")
    with pytest.raises(OnggiError, match="sense"):
        there.pull(lying(there.helper, "list", lambda _: {"folders": {str(place.cwd): folder}}))


def test_many_conversations_are_each_read_once_and_fetched_once(here, there, monkeypatch):
    ids = [str(uuid.UUID(int=number)) for number in range(10, 70)]
    for number, id in enumerate(ids):
        os.utime(say(PI, there.place, "hello", id=id), (number, number))
    read, header_of, exported = [], index.header_of, []
    monkeypatch.setattr(index, "header_of", lambda path: read.append(path) or header_of(path))

    def ask(operation, **arguments):
        exported.extend([arguments["id"]] if operation == "export" else [])
        return there.helper.ask(operation, **arguments)

    def fetched():
        exported.clear()
        there.pull(SimpleNamespace(ask=ask))
        return exported

    assert fetched() == ids
    assert len(read) < 5 * len(ids)
    assert fetched() == ids[-1:]

    os.utime(say(PI, there.place, "more", id=ids[0]), (0.5, 0.5))
    here.file(ids[1]).unlink()
    assert fetched() == [*ids[:2], ids[-1]]
    assert PI.count(PI.export(here.place, ids[0])) == 2
    assert here.file(ids[1]).exists()


@pytest.mark.parametrize("name", ["conversations.v1", "conversations-pulled.v1"])
def test_a_damaged_record_does_not_stop_a_pull(here, there, name, capsys):
    there.teleport()
    there.say("b")
    (folders.of_workspace(WORKSPACE) / name).write_text("[{")
    there.pull()
    assert here.conversations() == ["ab"]
    assert "set aside" in capsys.readouterr().err
