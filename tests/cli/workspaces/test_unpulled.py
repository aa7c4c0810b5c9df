"""What `delete` names: the work that only the workspace holds, judged by what is here now."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest

from onggi.errors import OnggiError
from onggi.workspaces import unpulled
from onggi.workspaces.unpulled import UnpulledWork
from tests.support.pulling import pull, sync_tree
from tests.support.trees import (
    WORKSPACE,
    ends_fixture,  # noqa: F401
)

DIRTY = "echo edit >>a.txt; echo new >new.txt"


def examine(ends):
    return unpulled.examine(ends.ssh, SimpleNamespace(id=WORKSPACE, directory=str(ends.remote)))


def test_teleported_edits_that_were_discarded_here_are_named_even_after_a_pull(ends):
    ends.here(DIRTY)
    ends.teleport()
    assert examine(ends) == UnpulledWork()
    ends.here("git checkout -q . && git clean -qfd")
    pull(ends)
    assert examine(ends) == UnpulledWork(discarded=["a.txt", "new.txt"])
    ends.here("echo other >>a.txt")
    assert examine(ends).discarded == ["a.txt", "new.txt"]


@pytest.mark.parametrize(
    "since",
    [
        "git add -A; git commit -qm Done",
        "git stash -qu",
        "git checkout -qb side; git add -A; git commit -qm Done; git checkout -q main",
        "echo more | tee -a a.txt new.txt; git add -A; git commit -qm More",
        "git add -A; git mv new.txt moved.txt",
    ],
)
def test_edits_that_live_on_here_are_not_named(ends, since):
    ends.here(DIRTY)
    ends.teleport()
    ends.here(since)
    assert examine(ends) == UnpulledWork()


def test_an_edit_that_a_pull_merged_with_mine_is_not_named(ends):
    ends.here("seq 20 >a.txt; git commit -qam Lines")
    ends.teleport()
    ends.here("sed -i 1s/.*/mine/ a.txt")
    ends.there("sed -i 20s/.*/theirs/ a.txt; rm b.txt; chmod +x src/c.txt")
    assert examine(ends).unpulled == ["a.txt", "b.txt", "src/c.txt"]
    pull(ends)
    assert examine(ends) == UnpulledWork()


def test_a_version_that_only_the_index_holds_is_named(ends):
    ends.teleport()
    ends.there("echo staged >a.txt; git add a.txt; echo a >a.txt")
    assert examine(ends).unpulled == ["a.txt (staged)"]
    pull(ends)
    assert examine(ends) == UnpulledWork()
    ends.here("git reset -q")
    assert examine(ends).discarded == ["a.txt (staged)"]


def test_commits_are_named_until_a_ref_here_or_a_remote_holds_them(ends):
    ends.here("git checkout -qb sent; git commit -q --allow-empty -m Sent; git checkout -q main")
    ends.teleport()
    ends.here("git branch -qD sent")
    ends.there(
        """git commit -q --allow-empty -m Pushed; git update-ref refs/remotes/origin/main HEAD
        git commit -q --allow-empty -m One; git checkout -q --detach
        git commit -q --allow-empty -m Tagged; git tag -am Tag v1; git checkout -q main"""
    )
    assert examine(ends) == UnpulledWork(
        unpulled=["1 commit on main", "1 commit on tags/v1"], discarded=["1 commit on sent"]
    )


def test_a_stash_is_named_before_a_pull_and_after_a_drop_but_not_after_a_pop(ends):
    ends.teleport()
    ends.there(f"{DIRTY}; git stash -qu; echo second >>b.txt; git stash -q")
    assert examine(ends).unpulled == ["2 stashes"]
    pull(ends)
    assert examine(ends) == UnpulledWork()
    ends.here("git stash drop -q; git stash pop -q")
    assert examine(ends) == UnpulledWork(discarded=["1 stash"])


def test_worktrees_and_detached_commits_are_named_until_they_are_pulled(ends):
    ends.teleport()
    left = ends.there(
        """git checkout -q --detach; git commit -q --allow-empty -m Left; git rev-parse HEAD
        git checkout -q main; git worktree add -q --detach ../loose; cd ../loose
        git commit -q --allow-empty -m Loose; echo edit >>a.txt"""
    )
    assert examine(ends) == UnpulledWork(
        unpulled=[
            f"1 commit on detached {left[:10]}",
            "1 commit on the worktree ~/loose",
            "edits in the worktree ~/loose",
        ]
    )
    pull(ends)
    assert examine(ends) == UnpulledWork()


def test_ignored_files_and_the_rest_of_the_home_are_named_but_not_caches(ends):
    ends.here("printf '%s\\n' results logs '*.pyc' '*.out' node_modules build >.gitignore")
    ends.teleport()
    ends.there(
        """mkdir -p results logs new node_modules/x build ~/.cache ~/go/pkg/mod ~/env/bin
        touch results/model.ckpt logs/{1..5} new/{kept,a.out,a.pyc} node_modules/x/y build/z
        touch ~/PLAN.md ~/.cache/c ~/go/pkg/mod/m ~/env/pyvenv.cfg ~/env/bin/python"""
    )
    named = ["~/PLAN.md", "logs/ (5 files)", "new/a.out", "results/model.ckpt"]
    assert list(pull(ends).skipped) == named
    assert examine(ends) == UnpulledWork(left=named)
    sync_tree(ends, up=False, include_ignored=True)
    assert examine(ends).left == ["~/PLAN.md"]


def test_work_in_another_repository_is_stranded_but_a_clean_clone_is_not(ends):
    ends.teleport()
    ends.there(
        """for name in clean committed stashed edited; do git clone -q . ../$name; done
        git -C ../committed commit -q --allow-empty -m Work
        echo 1 | tee ../stashed/a.txt ../edited/a.txt; git -C ../stashed stash -q"""
    )
    assert examine(ends).stranded == ["~/committed", "~/edited", "~/stashed"]


def test_an_lfs_object_is_named_even_if_its_commit_is_home(ends):
    ends.teleport()
    ends.there(
        """git lfs install --skip-repo; git lfs track '*.bin'
        echo 1 >a.bin; git add .; git commit -qm One; git rm -q a.bin; git commit -qm Gone"""
    )
    pull(ends)
    assert examine(ends) == UnpulledWork()
    ends.here("rm -r .git/lfs")
    assert examine(ends).unpulled == ["1 Git LFS object"]


def test_a_check_that_takes_too_long_says_so(ends, monkeypatch):
    ends.teleport()
    monkeypatch.setattr(unpulled, "_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(ends.ssh, "command", lambda _: ["sleep", "100"])
    with pytest.raises(OnggiError, match="took over"):
        examine(ends)


def test_everything_is_named_once_the_project_here_is_gone(ends):
    ends.here(DIRTY)
    ends.teleport()
    shutil.rmtree(ends.local)
    assert examine(ends).unpulled == ["1 commit on main", "a.txt", "new.txt"]


def test_a_workspace_that_cannot_be_checked_is_an_error():
    with pytest.raises(OnggiError, match="nap is hibernated"):
        unpulled.only_there(None, SimpleNamespace(name="nap", status="hibernated"))


def test_ten_thousand_branches_take_no_more_processes_than_one(ends, monkeypatch, tmp_path):
    monkeypatch.setattr(unpulled, "_TIMEOUT_SECONDS", 200)  # This counts processes, not seconds.
    ends.teleport()
    counter = tmp_path / "bin/git"
    counter.parent.mkdir()
    counter.write_text(f'#!/bin/sh\necho >>{tmp_path}/count\nexec {shutil.which("git")} "$@"\n')
    counter.chmod(0o755)
    ends.ssh.env["PATH"] = path = f"{counter.parent}:{ends.ssh.env['PATH']}"
    monkeypatch.setenv("PATH", path)
    commit = "commit refs/heads/b{0}\ncommitter T <t@example.test> {0} +0000\ndata 0\nfrom main^0\n"
    processes = []
    for count in (1, 10_000):
        stream = "".join(map(commit.format, range(count)))
        command = ["git", "-C", ends.remote, "fast-import", "--quiet"]
        subprocess.run(command, input=stream, text=True, check=True)
        (tmp_path / "count").write_text("")
        assert len(examine(ends).unpulled) == count
        processes.append((tmp_path / "count").stat().st_size)
    assert processes[0] == processes[1]
