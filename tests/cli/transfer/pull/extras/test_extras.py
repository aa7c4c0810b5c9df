"""What a pull brings besides branches and files: stashes, worktrees, detached commits and LFS."""

import hashlib
import shutil
import tempfile

import pytest

from onggi.errors import OnggiError
from onggi.transfer.pull import helper
from onggi.transfer.pull.undo import redo
from tests.support.pulling import picture, pull, undo
from tests.support.trees import ends_fixture  # noqa: F401

LFS = "git lfs install --skip-repo >/dev/null"
TRACK = "git lfs track '*.bin' >/dev/null; git add .gitattributes"


def assert_settled(ends):
    before = picture(ends), ends.here("git stash list")
    assert pull(ends).brought == {}
    assert (picture(ends), ends.here("git stash list")) == before


def stashes(ends):
    return ends.here("git stash list --format=%gs").splitlines()


def test_stashes_come_whole_once_and_below_my_own(ends):
    ends.teleport()
    ends.here(
        """echo 1 >>b.txt; GIT_COMMITTER_DATE='@1000000000 +0200' git stash -qm old
        echo 2 >>b.txt; git stash -qm mine"""
    )
    own = ends.here("git stash list --date=raw --format='%H %gn %gD %gs'")
    ends.there(
        """echo first >>a.txt; git stash -qm first
        echo staged >>a.txt; git add a.txt; echo unstaged >>a.txt; echo new >new.txt
        git stash -qum $'second \\e[31m'"""
    )
    assert sorted(pull(ends).brought.values()) == ["On main: first", r"On main: second \x1b[31m"]
    assert ends.here("git stash list -2 --date=raw --format='%H %gn %gD %gs'") == own
    assert stashes(ends)[2:] == [
        r"On main: second \x1b[31m (from the workspace)",
        "On main: first (from the workspace)",
    ]
    assert_settled(ends)
    ends.here("git stash pop -q --index stash@{2}; git stash drop -q stash@{2}")
    assert (
        ends.here("git status --short; cat a.txt") == "MM a.txt\n?? new.txt\na\nstaged\nunstaged\n"
    )
    ends.teleport()
    assert_settled(ends)
    assert stashes(ends) == ["On main: mine", "On main: old"]


def test_stashes_and_branches_can_be_undone_redone_and_pulled_again(ends):
    ends.teleport()
    ends.here("echo 1 >>b.txt; git stash -qm mine")
    stash = ends.there(
        """echo x >>a.txt; git stash -qm theirs; git rev-parse stash
        git worktree add -q --detach ../side; echo y >../side/y"""
    )
    brought = pull(ends).brought
    undo(ends)
    assert (stashes(ends), ends.here("git branch")) == (["On main: mine"], "* main\n")
    assert ends.here(f"git for-each-ref refs/onggi/kept --points-at {stash}")
    redo(ends.local)
    assert (len(stashes(ends)), ends.here("git show side-from-sandbox:y")) == (2, "y\n")
    assert_settled(ends)
    undo(ends)
    assert pull(ends).brought == brought
    assert len(stashes(ends)) == 2


@pytest.mark.parametrize("how", ["git stash -qu", "git add .; rm .mcp.json; git stash -q"])
def test_a_stash_with_agent_settings_comes_as_a_branch_that_no_pop_applies(ends, how):
    ends.teleport()
    ends.there(f"echo {{}} >.mcp.json; echo 1 >>a.txt; {how}")
    assert "agent settings" in pull(ends).brought["stash-from-sandbox"]
    assert (stashes(ends), ends.here("git status --short")) == ([], "")
    assert_settled(ends)
    assert ends.here("git stash apply -q stash-from-sandbox; cat a.txt") == "a\n1\n"


@pytest.mark.parametrize(
    "change",
    [
        "echo theirs >.husky/pre-push",
        "echo theirs >private; git add -f private",
        ": >.gitignore",
        "echo 'egressPolicy: {allowed: [a.test]}' >kimchi_workspace.yaml",
        "ln -s /etc door",
        "mkdir -p bare/objects bare/refs; touch bare/HEAD bare/objects/x bare/refs/x",
        # Git would follow the rename back, and put the edit into `.mcp.json`.
        "git switch -qc moved; git mv .mcp.json notes; git commit -qm Move; echo theirs >>notes",
    ],
)
def test_no_pop_writes_what_a_pull_guards(ends, change):
    ends.here("""
        mkdir .husky; echo mine >.husky/pre-push; seq 50 >.mcp.json; echo private >.gitignore
        git add .; git commit -qm Guarded; git config core.hooksPath .husky; echo mine >private
    """)
    ends.teleport()
    ends.there(
        f"echo 1 >>a.txt; git stash -qm harmless; {change}; git stash -qu; git switch -q main"
    )
    assert "guarded file" in pull(ends).brought["stash-from-sandbox"]
    assert stashes(ends) == ["On main: harmless (from the workspace)"]


def test_hooks_of_a_nested_repository_land_beside(ends):
    ends.here("""
        git init -q inner; cd inner; mkdir hooks; echo mine >hooks/pre-push
        git add .; git commit -qm Hook; git config core.hooksPath hooks
    """)
    ends.teleport()
    ends.there("echo theirs >inner/hooks/pre-push")
    assert list(pull(ends).saved_beside) == ["inner/hooks/pre-push.from-sandbox"]
    assert ends.here("cat inner/hooks/pre-push") == "mine\n"


def test_what_skipped_a_git_filter_is_held_back_and_named(ends):
    ends.here(
        """git config filter.crypt.clean 'tr a-z n-za-m'
        echo '*.vault filter=crypt' >.gitattributes; git add .; git commit -qm Filter"""
    )
    ends.teleport()
    ends.there(
        """echo 1 >>a.txt; git stash -qm harmless; echo plaintext >a.vault; git stash -qu
        git worktree add -q --detach ../w; echo plaintext >../w/b.vault"""
    )
    report = pull(ends)
    assert list(report.brought.values()) == ["On main: harmless"]
    assert sorted(why.split()[2] for why in report.skipped.values()) == ["a.vault", "b.vault"]
    assert "plaintext" not in ends.here("git cat-file --batch-all-objects --batch | tr -d '\\0'")


def test_a_submodules_stash_and_worktree_come_to_the_submodule(ends):
    ends.here(
        """git init -q ../lib; git -C ../lib commit -q --allow-empty -m Lib
        git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm Add"""
    )
    ends.teleport()
    ends.there("cd lib; echo x >x; git stash -qu; git worktree add -q ~/side; echo y >~/side/y")
    pull(ends)
    assert ends.here("cd lib; git show stash^3:x side-from-sandbox:y") == "x\ny\n"


@pytest.mark.parametrize("place", ["../feature", ".claude/worktrees/feature", "trees/feature"])
@pytest.mark.parametrize("how", ["-b feature", "--detach"])
def test_a_worktree_comes_as_a_branch_with_its_edits_and_no_loose_file(ends, place, how):
    ends.here("echo .claude >.gitignore; git add .; git commit -qm Ignore")
    ends.teleport()
    ends.there(
        f"""git worktree add -q {how} {place}; cd {place}; echo done >>a.txt; git commit -qam Done
        echo staged >>a.txt; git add a.txt; echo unstaged >>a.txt; echo new >new.txt; rm b.txt
        mkdir __pycache__; touch __pycache__/a.pyc"""
    )
    state = f"git for-each-ref; cd {place}; git status --short"
    before, files = ends.there(state), picture(ends)[0]
    assert list(pull(ends).brought) == ["feature-from-sandbox"]
    assert (ends.there(state), picture(ends)[0]) == (before, files)
    assert sorted(each.name for each in ends.home.iterdir()) == ["onggi", "project"]
    assert ends.here("git log --format=%s main..feature-from-sandbox").splitlines() == [
        "Uncommitted edits of the worktree feature",
        "Staged edits of the worktree feature",
        "Done",
    ]
    assert ends.here("git diff --name-status main feature-from-sandbox").split() == [
        *("M", "a.txt", "D", "b.txt", "A", "new.txt")
    ]
    assert ends.here("git show feature-from-sandbox:a.txt") == "a\ndone\nstaged\nunstaged\n"
    assert_settled(ends)


def test_a_worktrees_branch_follows_it_unless_i_have_used_or_deleted_it(ends):
    ends.teleport()
    ends.there("git worktree add -q --detach ../w; echo 1 >../w/n")
    pull(ends)
    for text in "212":
        ends.there(f"echo {text} >../w/n")
        assert list(pull(ends).brought) == ["w-from-sandbox"]
    ends.here("git checkout -q w-from-sandbox; echo mine >>n; git commit -qam Mine")
    ends.teleport()
    ends.there("echo 3 >../w/n")
    assert list(pull(ends).brought) == ["w-from-sandbox-2"]
    assert ends.here("git show w-from-sandbox:n w-from-sandbox-2:n") == "2\nmine\n3\n"
    ends.here("git branch -qD w-from-sandbox-2")
    assert_settled(ends)


def test_commits_left_on_a_detached_head_come_but_amended_ones_do_not(ends):
    ends.teleport()
    ends.there(
        """c() { git commit -q --allow-empty "$@"; }
        c -m Draft; git checkout -q --detach; git checkout -q main~; git checkout -q main
        c --amend -m Amended
        git checkout -q --detach; c -m Named; git checkout -qb named; c --amend -m Renamed
        git checkout -q --detach main; c -m One; c -m Two; git checkout -q main
        git worktree add -q --detach ../gone; (cd ../gone; c -m Orphan); rm -r ../gone"""
    )
    assert list(pull(ends).brought) == ["detached-from-sandbox", "gone-from-sandbox"]
    subjects = ends.here("git log --branches --format=%s").split()
    assert sorted(subjects) == ["Amended", "One", "Orphan", "Renamed", "Start", "Two"]
    assert_settled(ends)


def test_a_worktree_in_the_middle_of_a_rebase_comes_with_its_conflict_and_autostash(ends):
    ends.teleport()
    ends.there(
        """git worktree add -q ../w; echo main >a.txt; git commit -qam Main; cd ../w
        echo side >a.txt; git commit -qam Side; echo aside >b.txt
        ! git rebase --autostash main"""
    )
    pull(ends)
    assert "<<<<<<<" in ends.here("git show w-from-sandbox:a.txt")
    assert ends.here("git show w:a.txt stash:b.txt") == "side\naside\n"


def test_what_git_knows_but_cannot_come_is_named(ends):
    ends.teleport()
    ends.there(
        """git update-ref refs/wip/x $(git commit-tree -m Wip HEAD^{tree})
        git update-ref refs/wip/same HEAD
        git worktree add -q ../w; git init -q ../w/inner; touch ../w/inner/file
        git worktree add -q ../broken; echo damage >.git/worktrees/broken/index; echo 1 >>a.txt"""
    )
    report = pull(ends)
    assert (set(report.skipped), report.updated) == (
        {".git/refs/wip/x", "~/w/inner", "~/broken"},
        ["a.txt"],
    )


def test_a_repository_that_lies_beyond_many_files_is_named(ends):
    ends.teleport()
    ends.there(
        """mkdir -p ~/w/a ~/w/z; cd ~/w; touch $(seq -f a/%g 150); git init -q z/r; cd z/r
        git -c user.name=T -c user.email=t@example.test commit -q --allow-empty -m Only"""
    )
    skipped = pull(ends).skipped
    assert set(skipped) == {"~/w/ (many files)", "~/w/z/r"}
    assert "push its work there" in skipped["~/w/z/r"]


def test_every_version_of_an_lfs_file_comes_so_that_it_can_be_pushed(ends):
    ends.here(f"{LFS}; git init -q --bare ../origin; git remote add origin file://$HOME/origin")
    ends.teleport()
    ends.there(
        f"""{LFS}; {TRACK}
        for n in 1 2; do echo version $n >data.bin; git add .; git commit -qm $n; done
        echo discarded >data.bin; git add .; echo stashed >data.bin; git add .; git stash -q"""
    )
    assert pull(ends).brought[".git/lfs"] == "3 Git LFS objects"
    assert_settled(ends)
    shutil.rmtree(ends.remote)
    ends.here("git lfs update; git push -q origin main; git stash pop -q")
    assert ends.here("cat ../origin/lfs/objects/*/*/* data.bin | sort").splitlines() == [
        *("stashed", "version 1", "version 2")
    ]


def test_lfs_objects_are_checked_against_their_hashes_and_count_towards_the_limit(
    ends, monkeypatch
):
    ends.teleport()
    ends.there(
        f"""{LFS}; {TRACK}; echo sound >a.bin; git add .; git commit -qm One
        echo damaged >.git/lfs/objects/*/*/*
        head -c 100000 /dev/zero >a.bin; git commit -qam Two
        git rm -q a.bin; git commit -qm Gone"""
    )
    with monkeypatch.context() as patch:
        patch.setattr(helper, "_MOST_BYTES", 50_000)
        with pytest.raises(OnggiError, match="more than"):
            pull(ends)
    (refused,) = pull(ends).refused
    assert refused.endswith(hashlib.sha256(b"sound\n").hexdigest())
    assert ends.here("cat .git/lfs/objects/*/*/*") == "\0" * 100_000


@pytest.mark.parametrize("start", ["true", "rm -rf .git"])
def test_folders_that_a_tool_filled_stay_and_are_named(ends, start):
    ends.here(f"{start}; mkdir -p sent/node_modules; touch sent/node_modules/old")
    ends.teleport()
    ends.there(
        """python3 -m venv --without-pip .venv; python3 -m venv --without-pip lab
        mkdir -p node_modules/x src/__pycache__ target
        touch lab/mine.py node_modules/x/y src/__pycache__/c.pyc target/CACHEDIR.TAG
        touch sent/node_modules/new"""
    )
    report = pull(ends)
    assert {".venv/", "lab/bin/", "node_modules/", "src/__pycache__/", "target/"} <= {
        *report.skipped
    }
    assert {*report.created} - {"lab/lib64"} == {
        "lab/mine.py",
        "lab/pyvenv.cfg",
        "sent/node_modules/new",
    }


NEW = """git init -qb main; echo 1 >one; git add one; git commit -qm One; git tag -am Tag v1
    echo stashed >>one; git stash -q; echo staged >two; git add two; echo unstaged >>two
    git config core.fsmonitor 'touch ran'; echo 'touch ran' >.git/hooks/post-checkout"""


@pytest.mark.parametrize(("start", "place"), [("true", "libs/new"), ("rm -rf .git", ".")])
def test_a_repository_that_was_begun_there_comes_without_its_config_and_hooks(ends, start, place):
    ends.here(start)
    ends.teleport()
    before = picture(ends)
    ends.there(f"mkdir -p {place}; cd {place}; {NEW}")
    assert pull(ends).skipped == {}
    assert (
        ends.here(f"cd {place}; grep -rl 'touch ran' .git || git show stash:one") == "1\nstashed\n"
    )
    ends.there(f"cd {place}; git config --unset core.fsmonitor")
    ends.assert_same(place)
    assert_settled(ends)
    undo(ends)
    assert picture(ends) == before
    pull(ends)
    ends.there(f"cd {place}; git commit -qam Two")
    pull(ends)
    ends.here(f"cd {place}; echo '*.swp' >~/ignore; git config --global core.excludesFile ~/ignore")
    ends.here(f"cd {place}; echo 3 >>one; git commit -qam Three")
    ends.teleport()
    ends.assert_same(place)


def test_an_undo_keeps_what_was_committed_in_a_new_repository_since(ends, request):
    # On another file system, as the state directory may be.
    elsewhere = tempfile.mkdtemp(dir="/dev/shm")
    request.addfinalizer(lambda: shutil.rmtree(elsewhere))
    ends.teleport()
    (ends.home / "onggi/repositories.v1").symlink_to(elsewhere)
    ends.there(f"mkdir new; cd new; {NEW}")
    pull(ends)
    ends.here("git -C new commit -q --allow-empty -m Mine")
    undo(ends)
    shelved = "git --git-dir ~/onggi/repositories.v1/* log -1 --format=%s"
    assert ends.here(shelved) == "Mine\n"
    redo(ends.local)
    assert ends.here("git -C new log -1 --format=%s; ls ~/onggi/repositories.v1/") == "Mine\n"


@pytest.mark.parametrize(
    ("here", "there", "reason"),
    [
        ("mkdir new; echo FAKE >new/.env", "true", "it would take in your own new/.env"),
        ("git init -q new", "true", "you have a repository there too"),
        ("true", "echo {} >.mcp.json", "new/.mcp.json is not the same here"),
        ("true", "git update-ref refs/remotes/origin/main HEAD", "push it"),
    ],
)
def test_a_new_repository_that_cannot_safely_come_is_named(ends, here, there, reason):
    ends.teleport()
    ends.here(here)
    ends.there(f"mkdir new; cd new; {NEW}; {there}")
    assert reason in pull(ends).skipped["new/.git"]
    assert ends.here("cat new/one; find new -name v1") == "1\n"


def test_a_new_repository_cannot_track_a_file_that_was_held_back(ends):
    ends.here("rm -rf .git; echo FAKE >.env")
    ends.teleport()
    ends.there(f"{NEW}; touch .env; git add .env; rm .env")
    assert "your own .env" in pull(ends).skipped[".git"]
    assert ends.survey().held_back == [".env"]


def answering(monkeypatch, change):
    """Has the sandbox's first answer pass through `change`."""
    read = helper.PullHelper.read

    def changed(self):
        reply = read(self)
        if "changes" in reply:
            change(reply)
        return reply

    monkeypatch.setattr(helper.PullHelper, "read", changed)


def stashed(reply):
    return reply["extras"]["repositories"][""]["stashes"]


@pytest.mark.parametrize(
    "change",
    [
        lambda reply: stashed(reply).update({"--all": "an option"}),
        lambda reply: stashed(reply).update(
            {reply["changes"]["index:"]["a.txt"].split()[1]: "a blob"}
        ),
        lambda reply: reply["lfs"].update({"": ["../../../outside"]}),
        lambda reply: reply["new_repositories"].update({"../outside/": "sha1"}),
        lambda reply: reply["new_repositories"].update({".git/hooks/": "sha1"}),
        lambda reply: reply["new_repositories"].update({"new/": "--template=/"}),
        lambda reply: reply.update(extras=[]),
        lambda reply: reply.pop("extras"),
        lambda reply: reply.pop("lfs"),
    ],
)
def test_an_answer_that_is_not_sound_changes_nothing(ends, monkeypatch, change):
    ends.teleport()
    ends.there("echo staged >a.txt; git add a.txt")
    before = picture(ends)
    answering(monkeypatch, change)
    with pytest.raises(OnggiError, match=r"makes no sense|may not come home"):
        pull(ends)
    assert picture(ends) == before
