"""Which directory a pull merges into: one that moved, a second clone, or one that was uploaded."""

import contextlib
import subprocess
from types import SimpleNamespace

import pytest

from onggi.errors import OnggiError, UsageError
from onggi.transfer.pull import undo
from onggi.workspaces import lookup
from onggi.workspaces.pull import tree_of
from onggi.workspaces.teleport import plan
from onggi.workspaces.teleport.request import Source
from onggi_common.trees.files import Disk
from onggi_common.trees.landmarks import DirectoryTimes, landmarks
from onggi_common.trees.state import FILES, save_record
from tests.support.pulling import picture, sync_tree
from tests.support.records import CLIENT, go, pull_here, teleport_here
from tests.support.trees import WORKSPACE, ends_fixture, snapshot  # noqa: F401

DIRTY = "seq 20 >a.txt; echo mine >b.txt; echo loose >loose"


@pytest.mark.parametrize("in_git", [True, False])
@pytest.mark.parametrize("move", ["mv project new", "mv project new; ln -s new project"])
def test_records_follow_a_renamed_folder(ends, in_git, move):
    ends.here(DIRTY if in_git else f"{DIRTY}; rm -rf .git")
    teleport_here(ends)
    lookup.remember(CLIENT, ends.local, WORKSPACE)
    ends.there("echo first >first")
    pull_here(ends)
    go(ends, move, "new")
    ends.here("sed -i 2d a.txt; rm loose")
    ends.there("sed -i 19d a.txt; rm b.txt")

    assert lookup.recall(CLIENT, ends.local / "src") == [WORKSPACE]
    report = pull_here(ends)
    assert (report.merged, report.deleted, report.created) == (["a.txt"], ["b.txt"], [])
    undo.undo(ends.local)
    assert undo.undo(ends.local).deleted == ["first"]
    pull_here(ends)

    planned = plan.make_plan(Source(ends.local, allow_dirty=True))
    assert planned.aimed_at(SimpleNamespace(id=WORKSPACE)).remote_directory == str(ends.remote)
    teleport_here(ends)
    assert ends.there("ls; cat a.txt") == ends.here("ls; cat a.txt")


def test_a_clone_inside_the_project_is_pulled_into_but_another_repository_is_not(ends):
    ends.here("echo .cache >.git/info/exclude")
    teleport_here(ends)
    ends.here("git clone -q . .cache/second; git init -q .cache/unrelated")
    ends.there("echo new >new.txt")
    project = ends.local
    assert tree_of(WORKSPACE, project / ".cache/unrelated").source == str(project)
    ends.local = project / ".cache/second"
    assert pull_here(ends).created == ["new.txt"]
    assert [(at / "new.txt").exists() for at in (ends.local, project)] == [True, False]


def test_a_sync_after_a_move_knows_what_was_exchanged(ends):
    teleport_here(ends)
    go(ends, "mv project new", "new")
    ends.here("echo 1 >>a.txt")
    assert sync_tree(ends, up=True).conflicts == []
    assert ends.there("cat a.txt") == "a\n1\n"


@pytest.mark.parametrize("move", ["mv", "cp -a"])
def test_what_a_sandbox_stopped_ignoring_stays_held_back_after_a_move(ends, move):
    ends.here("echo private >.gitignore; echo mine >private")
    teleport_here(ends)
    ends.there(": >.gitignore")
    pull_here(ends)
    go(ends, f"{move} project new", "new")
    with plan.locked(Source(ends.local)):
        assert ends.survey().held_back == ["private"]


@pytest.mark.parametrize(
    ("script", "name"),
    [
        ("git clone -q project second", "second"),
        ("mv project first; git clone -q first project", "project"),
        ("git clone -q --bare project up; rm -rf project; git clone -q up project", "project"),
    ],
)
def test_another_clone_gets_all_the_work_also_at_the_same_path(ends, script, name):
    ends.here(DIRTY)
    teleport_here(ends)
    ends.there("echo 1 >>src/c.txt; git commit -qm One src")
    go(ends, script, name)
    report = pull_here(ends)
    assert (report.conflicts, report.refused) == ({}, {})
    view = "git status --short; git log --format=%s; cat a.txt loose"
    assert ends.here(view) == ends.there(view)


def test_each_of_two_clones_has_a_base_of_its_own(ends):
    teleport_here(ends)
    first, before = ends.local, snapshot(ends.local)
    ends.there("echo 1 >>a.txt")
    go(ends, "git clone -q project second", "second")
    assert pull_here(ends).updated == ["a.txt"]
    assert snapshot(first) == before
    go(ends, "mv project renamed", "renamed")
    assert pull_here(ends).updated == ["a.txt"]


@pytest.mark.parametrize("in_git", [True, False])
def test_a_tree_that_moved_to_another_disk_keeps_its_uncommitted_base(ends, in_git):
    ends.here(DIRTY if in_git else f"{DIRTY}; rm -rf .git")
    teleport_here(ends)
    ends.there("echo more >>a.txt; rm loose")
    lookup.remember(CLIENT, ends.local, WORKSPACE)
    go(ends, "cp -a project new; rm -rf project", "new")
    assert lookup.recall(CLIENT, ends.local) == [WORKSPACE]
    report = pull_here(ends)
    assert (report.updated, report.deleted, report.conflicts) == (["a.txt"], ["loose"], {})


def test_from_outside_the_sent_tree_is_meant_but_never_from_another_project(ends):
    teleport_here(ends)
    source = str(ends.local)
    assert tree_of(WORKSPACE, ends.home).source == source
    go(ends, "git init -q other; git -C other commit -qm Other --allow-empty", "other")
    with pytest.raises(UsageError, match="shares no commit"):
        pull_here(ends)


def test_a_guest_teleports_from_the_clone_that_pulled_and_the_owner_goes_on(ends, monkeypatch):
    ends.here("git remote add origin https://git.test/r; echo owner >>b.txt")
    teleport_here(ends)
    owner = ends.local
    ends.there("echo 1 >>a.txt; git commit -qm One a.txt")
    with monkeypatch.context() as guest:
        guest.setenv("ONGGI_HOME", str(ends.home / "guest"))
        go(ends, "git clone -q project theirs", "theirs")
        with pytest.raises(UsageError, match="run `onggi pull REF` here first"):
            teleport_here(ends)
        pull_here(ends)
        ends.there("echo agent >agent.txt")
        for word in ("one", "two"):
            ends.here(f"echo {word} >>guest.txt; git add guest.txt; git commit -qm {word}")
            teleport_here(ends)
        seen = "git log -1 --format=%s; git status --short; git remote get-url origin"
        assert ends.there(seen) == "two\n M b.txt\n?? agent.txt\nhttps://git.test/r\n"
        ends.here("echo mine >src/c.txt")
        ends.there("echo other >src/c.txt")
        with pytest.raises(OnggiError, match="changed both"):
            teleport_here(ends)
    ends.local = owner
    ends.here("echo again >>b.txt")
    teleport_here(ends)
    assert ends.there("cat guest.txt b.txt") == "one\ntwo\nb\nowner\nagain\n"
    assert sorted(pull_here(ends).created) == ["agent.txt", "guest.txt"]


def test_a_sparse_clone_deletes_nothing_there(ends):
    teleport_here(ends)
    go(ends, "git clone -q --sparse project sparse", "sparse")
    pull_here(ends)
    ends.here("echo 1 >>a.txt")
    teleport_here(ends)
    assert ends.there("git status --short; cat src/c.txt") == " M a.txt\nc\n"


def stock_upload(ends):
    subprocess.run(["rsync", "-a", f"{ends.local}/", ends.remote], check=True)
    stock_session(ends)


def stock_session(ends):
    program = ["python", "-m", "onggi_worker.trees.uploads", "note", str(ends.remote)]
    subprocess.run(ends.ssh.command(program), env=ends.ssh.env, check=True)


def test_the_stock_clients_upload_is_the_base(ends):
    ends.here(f"{DIRTY}; echo staged >>src/c.txt; git add src")
    stock_upload(ends)
    ends.there("sed -i 19d a.txt; git checkout -q b.txt; rm loose; git commit -q --amend -m Again")
    stock_session(ends)
    ends.here("sed -i 2d a.txt")
    report = pull_here(ends)
    assert (report.merged, report.updated, report.deleted) == (["a.txt"], ["b.txt"], ["loose"])
    assert ends.here("git status --short; git log --format=%s") == " M a.txt\nAgain\n"

    ends.here("echo second >later")
    stock_upload(ends)
    ends.there("echo edited >later")
    report = pull_here(ends)
    assert (report.updated, report.conflicts) == (["later"], {})


def test_work_done_before_the_first_note_is_not_taken_for_the_upload(ends):
    subprocess.run(["rsync", "-a", f"{ends.local}/", ends.remote], check=True)
    ends.there("echo work >work")
    stock_session(ends)
    assert pull_here(ends).created == ["work"]


def test_a_clone_that_did_not_upload_gets_the_uploaded_changes_too(ends):
    ends.here(DIRTY)
    stock_upload(ends)
    go(ends, "git clone -q project second", "second")
    pull_here(ends)
    assert ends.here("git status --short") == ends.there("git status --short")


@pytest.mark.parametrize("files", [{"../out": "link x"}, {".git/config": "directory"}, {"a": 1}])
def test_a_forged_upload_stops_the_pull(ends, files):
    stock_upload(ends)
    (path,) = ends.sandbox.rglob("first.json")
    path.write_text(
        path.read_text().replace('"files:":{', f'"files:":{str(files)[:-1]},'.replace("'", '"'))
    )
    before = picture(ends)
    with pytest.raises(OnggiError):
        pull_here(ends)
    assert picture(ends) == before


@pytest.mark.parametrize("start", ["home", "home/project", "home/plain"])
def test_no_upload_makes_the_home_its_project(ends, start):
    stock_upload(ends)
    ends.here("cd ..; mkdir plain; echo usual | tee .bashrc plain/.bashrc")
    ends.there("echo theirs >.bashrc")
    (path,) = ends.sandbox.rglob("first.json")
    files = {".bashrc": Disk(ends.home).value(".bashrc")}
    save_record(path, state={FILES: files}, landmarks=landmarks(ends.home), source=str(ends.home))
    ends.local = ends.home.parent / start
    with contextlib.suppress(UsageError):
        pull_here(ends)
    assert [(ends.home / at / ".bashrc").read_text() for at in ("", "plain")] == ["usual\n"] * 2


def test_an_upload_of_a_subfolder_comes_home_to_it(ends):
    ends.local /= "src"
    stock_upload(ends)
    ends.there("echo 1 >>c.txt")
    assert pull_here(ends).updated == ["c.txt"]


def test_landmarks_survive_a_copier_that_keeps_whole_seconds(ends):
    marks = landmarks(ends.local)
    ends.here("mkdir ../copy; tar --format=ustar -c . | tar -xC ../copy")
    assert DirectoryTimes(ends.home / "copy").matches(marks) == len(marks)
