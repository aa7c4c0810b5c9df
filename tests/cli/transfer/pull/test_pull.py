"""Pulls between two real trees. test_guards.py has what may not come home."""

import shutil
from types import SimpleNamespace

import pytest

from onggi.errors import OnggiError, UsageError
from onggi.transfer.locks import exclusive
from onggi.transfer.pull.apply import tree_writer
from onggi.workspaces import unpulled
from tests.support.pulling import picture, pull, sync_tree, undo
from tests.support.trees import (
    WORKSPACE,
    ends_fixture,  # noqa: F401
)

LINES = "seq 1 20 >lines.txt"
WORK = """
    echo 1 >>a.txt; git commit -qam One; git tag -am Tag v1; git branch other
    git rm -q b.txt; git mv src lib; git commit -qm Two
    echo staged >>a.txt; git add a.txt; echo unstaged >>a.txt
    mkdir -p new/deep; echo new >"new/deep/it's
here"; chmod +x lib/c.txt; ln -s a.txt link; printf '\\0\\377' >binary
"""


def edit(line, text):
    return f"sed -i '{line}s/.*/{text}/' lines.txt"


def describe(ends):
    return unpulled.describe(ends.ssh, SimpleNamespace(id=WORKSPACE, directory=str(ends.remote)))


def test_commits_never_pushed_and_every_kind_of_change_come_home_once(ends):
    ends.teleport()
    assert describe(ends) == []
    ends.there(WORK)
    assert {"2 commits on main", "a.txt", "binary"} <= set(describe(ends))
    report = pull(ends)
    assert report.refs == {"main": "fast-forwarded", "other": "created", "tags/v1": "created"}
    assert (report.conflicts, report.refused) == ({}, {})
    ends.assert_same()
    assert ends.here("git fsck --no-dangling --no-progress") == ""
    assert describe(ends) == []
    before = picture(ends)
    assert pull(ends).to_text() == "Already up to date."
    assert picture(ends) == before
    ends.here("echo more >>a.txt; git commit -qam Three")
    ends.teleport()
    ends.assert_same()


@pytest.mark.parametrize(
    "start",
    [
        f"{LINES}; git add .; git commit -qm Lines",
        f"{LINES}; git add .; git commit -qm Lines; {edit(10, 'dirty')}",
        LINES,
        f"rm -rf .git; {LINES}",
        "git config core.autocrlf true; seq -f '%g\r' 1 20 >lines.txt; git add .; git commit -qm L",
    ],
    ids=["clean", "dirty", "untracked", "plain", "crlf"],
)
def test_edits_at_both_ends_merge_by_line_again_and_again(ends, start):
    ends.here(start)
    ends.teleport()
    for turn in ("one", "two"):
        ends.here(edit(2, f"mine {turn}"))
        ends.there(edit(19, f"theirs {turn}"))
        assert pull(ends).merged == ["lines.txt"]
        assert ends.here("sed -n '2p;19p' lines.txt") == f"mine {turn}\ntheirs {turn}\n"
    ends.teleport()
    assert ends.there("cat lines.txt") == ends.here("cat lines.txt")


def test_what_a_sync_sent_is_the_base_of_the_next_merge(ends):
    ends.teleport()
    ends.here(LINES)
    sync_tree(ends, up=True)
    ends.here(edit(2, "mine"))
    ends.there(edit(19, "theirs"))
    assert pull(ends).merged == ["lines.txt"]


def test_an_edit_that_keeps_the_size_and_the_time_comes_home(ends):
    ends.teleport()
    for text in "xy":
        ends.there(f"echo {text} >a.txt; touch -d 2020-01-01 a.txt")
        assert pull(ends).updated == ["a.txt"]
        assert (ends.local / "a.txt").read_text() == f"{text}\n"


def test_true_conflicts_keep_both_sides(ends):
    ends.teleport()
    ends.here("echo mine >a.txt; rm b.txt; echo mine >src/c.txt; echo mine >new; mkdir d; : >d/f")
    ends.there("echo theirs | tee a.txt b.txt new d; rm src/c.txt")
    assert set(pull(ends).conflicts) == {"a.txt", "b.txt", "d", "new", "src/c.txt"}
    assert ends.here("cat a.txt") == "<<<<<<< here\nmine\n=======\ntheirs\n>>>>>>> sandbox\n"
    assert ends.here("cat new src/c.txt *.from-sandbox").split() == ["mine"] * 2 + ["theirs"] * 3
    before = picture(ends)
    assert not pull(ends).conflicts
    assert picture(ends) == before


def test_a_branch_that_moved_at_both_ends_is_merged(ends):
    ends.here(f"{LINES}; git add .; git commit -qm Lines")
    ends.teleport()
    ends.here(f"{edit(2, 'mine')}; git commit -qam Mine; echo dirty >b.txt")
    ends.there(f"{edit(19, 'theirs')}; git commit -qam Theirs")
    assert not pull(ends).conflicts
    assert ends.here("git show -s --format=%s HEAD^1 HEAD^2").split() == ["Mine", "Theirs"]
    assert ends.here("git status --short") == " M b.txt\n"
    ends.teleport()
    ends.assert_same()


def test_commits_that_conflict_leave_a_merge_to_finish(ends):
    ends.teleport()
    ends.here("echo mine >a.txt; git commit -qam Mine")
    ends.there("echo theirs | tee a.txt b.txt; git commit -qam Theirs")
    before = picture(ends)
    assert {"main", "a.txt"} <= set(pull(ends).conflicts)
    undo(ends)
    assert picture(ends) == before
    pull(ends)
    assert ends.here("git status --short") == "UU a.txt\nM  b.txt\n"
    ends.here("echo both >a.txt; git commit -qa --no-edit")
    assert ends.here("git rev-parse HEAD^2 main-from-sandbox") == ends.there("git rev-parse @ @")
    ends.teleport()
    ends.assert_same()


@pytest.mark.parametrize("move", ["switch -qc topic", "switch -q --detach"])
def test_head_follows_the_sandbox(ends, move):
    ends.teleport()
    ends.there(f"git {move}; echo 1 >a.txt; git commit -qam One; echo 2 >b.txt")
    pull(ends)
    view = "git status --porcelain=v2 --branch"
    assert ends.here(view) == ends.there(view)


def test_files_wait_until_both_ends_are_on_one_branch(ends):
    ends.teleport()
    ends.here("echo mine >b.txt; git commit -qam Mine")
    ends.there("git switch -qc topic; echo 1 >a.txt; git commit -qam One; echo 2 >a.txt")
    assert list(pull(ends).refused) == ["./ (files)"]
    assert ends.here("git status --short; git switch -q topic") == ""
    assert not pull(ends).conflicts
    assert ends.here("git status --short; cat a.txt") == " M a.txt\n2\n"


def test_files_follow_on_returning_to_the_sandboxs_branch(ends):
    ends.teleport()
    ends.here("git switch -qc side")
    ends.there("echo 1 >a.txt; git commit -qam One; echo 2 >a.txt")
    assert pull(ends).refs == {"main": "fast-forwarded"}
    ends.here("git switch -q main")
    assert not pull(ends).conflicts
    assert ends.here("git status --short; cat a.txt") == " M a.txt\n2\n"


def test_a_rewritten_or_deleted_branch_keeps_its_commits(ends):
    ends.here("git switch -qc old; git commit -qm Old --allow-empty; git switch -q main")
    ends.teleport()
    tips = ends.here("git rev-parse main old").split()
    ends.there("git branch -qD old; git commit -q --amend -m Again")
    pull(ends)
    assert set(ends.here("git for-each-ref --format='%(objectname)' refs/onggi").split()) == {*tips}


def test_a_merge_sent_half_done_ends_here_too(ends):
    ends.here(
        "git switch -qc x; echo x >a.txt; git commit -qam X; git switch -q main;"
        "echo y >a.txt; git commit -qam Y; git merge x || true"
    )
    ends.teleport()
    ends.there("echo z >a.txt; git commit -qam Merged")
    pull(ends)
    ends.assert_same()
    ends.there("git revert --no-commit x || true")
    with pytest.raises(UsageError, match="under way in the workspace"):
        pull(ends)


def test_a_submodules_commits_and_pointer_come_home(ends):
    ends.here(
        "git init -q ../lib; git -C ../lib commit -qm Lib --allow-empty;"
        "git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm Add"
    )
    ends.teleport()
    ends.there("cd lib; echo 1 >f; git add f; git commit -qm F; echo 2 >g; cd ..; git add lib")
    pull(ends)
    ends.assert_same()
    ends.assert_same("lib")


@pytest.mark.parametrize("kind", ["--depth=1", "--filter=blob:none --sparse"])
def test_a_shallow_or_partial_clone(ends, kind):
    ends.here("git config uploadpack.allowFilter true; echo 2 >a.txt; git commit -qam Two")
    origin = ends.local.rename(ends.home / "origin")
    ends.local.mkdir()
    ends.here(f"git clone -q {kind} file://{origin} .")
    ends.teleport()
    ends.there("echo 3 >a.txt; git commit -qam Three")
    pull(ends)
    assert ends.here("git status --short; git log -1 --format=%s; cat a.txt") == "Three\n3\n"


def test_undo_is_exact_saves_later_edits_and_the_work_can_come_again(ends):
    ends.here("echo mine >>src/c.txt; git add src; echo mine >>b.txt; chmod 600 b.txt")
    ends.teleport()
    ends.there(WORK.replace("git rm -q", "git rm -qf"))
    before = picture(ends)
    pull(ends)
    after = picture(ends)
    ends.here("echo later >>a.txt")
    saved = undo(ends).saved
    assert picture(ends) == before
    assert ends.here(f"tail -1 {saved}/files/a.txt") == "later\n"
    with pytest.raises(UsageError, match="no pull to undo"):
        undo(ends)
    ends.teleport()
    pull(ends)
    assert picture(ends) == after
    later = ends.here("git commit -qm Later; git rev-parse HEAD").strip()
    undo(ends)
    assert later in ends.here("git for-each-ref refs/onggi")


@pytest.mark.parametrize(("step", "calls"), [("_write_file", 2), ("write_section", 1)])
@pytest.mark.parametrize("then", [pull, undo])
def test_a_crash_midway_loses_nothing(ends, monkeypatch, step, calls, then):
    ends.teleport()
    ends.there(WORK)
    before, real, left = picture(ends), getattr(tree_writer, step), iter(range(calls))

    def crashing(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(tree_writer, step, crashing)
        with pytest.raises(KeyboardInterrupt):
            pull(ends)
    with pytest.raises(OnggiError, match="interrupted"):
        ends.teleport()
    then(ends)
    if then is undo:
        assert picture(ends) == before
        pull(ends)
    ends.assert_same()


def test_files_and_folders_swap_places_in_a_plain_directory(ends):
    shutil.rmtree(ends.local / ".git")
    ends.teleport()
    before = picture(ends)
    ends.there("rm -r src a.txt; echo file >src; mkdir a.txt empty; echo inner >a.txt/f")
    pull(ends)
    assert ends.here("cat src a.txt/f; ls empty") == "file\ninner\n"
    undo(ends)
    assert picture(ends) == before


def test_no_pull_runs_beside_another_transfer(ends):
    ends.teleport()
    with exclusive(ends.local), pytest.raises(OnggiError, match="under way"):
        pull(ends)
