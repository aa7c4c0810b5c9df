"""What a run reports is so: its patch applies, and `--rm` takes nothing that is only there."""

import contextlib
import json

import pytest

from tests.support.repositories import commit, git, make_repository

pytestmark = pytest.mark.one_runtime

SIDE = "git checkout -qB side-$ONGGI_TURN; git commit -q --allow-empty -m x; git checkout -q main"


def run(laptop, root, script, *options, status=0):
    arguments = ("run", "--json", *options, "--", "bash", "-ec", script)
    return json.loads(laptop.run(*arguments, cwd=root, status=status).stdout)


def test_rm_keeps_a_workspace_whose_work_its_patch_lacks(laptop):
    root = make_repository(laptop.home / "kept")
    script = f"""{SIDE}; git worktree add -q ../other; echo work > ../other/file
        echo half >> README.md; git stash -q; echo stashed; sleep 600; git stash pop"""
    started = run(laptop, root, script, "--rm", "--detach")
    with laptop.start("runs", "logs", started["run"], "--follow") as client:
        assert any("stashed" in line for line in client.stdout)
        done = laptop.json("runs", "cancel", started["run"])
        said = client.communicate()[1]

    assert (done["removed"], done["workspace"] in laptop.workspaces()) == (False, True)
    for lack in ("was kept", "1 commit on side-1", "the stash", "worktree /home/sandbox/other"):
        assert lack in done["note"]
    assert f"onggi pull {done['workspace'][:8]}" in said
    assert f"  {done['workspace'][:8]}  kept" in laptop.run("pull", cwd=root, status=2).stderr


def test_commits_on_side_branches_are_progress(laptop):
    root = make_repository(laptop.home / "side")
    done = run(laptop, root, SIDE, "--until", "git rev-parse --verify side-5")
    assert (done["status"], done["turns"]) == ("complete", 5)


def test_the_patch_applies_under_lfs_and_an_encoding_that_git_cannot_convert(laptop, tmp_path):
    root = make_repository(laptop.home / "converted", {"wrong.inc": b"\xe9\n"})
    git(root, "lfs", "install", "--local")
    git(root, "lfs", "track", "*.bin")
    commit(root, {"model.bin": b"\0one"})
    with (root / ".gitattributes").open("a") as attributes:
        attributes.write("wrong.inc working-tree-encoding=iso-8859\n")
    git(root, "update-index", ".gitattributes")

    script = r"printf '\0two' > model.bin; echo more >> wrong.inc"
    done = run(laptop, root, script, "--rm", "--allow-dirty")

    assert (done["status"], done["removed"]) == ("complete", True)
    (tmp_path / "patch").write_bytes(laptop.run("runs", "diff", done["run"], text=False).stdout)
    git(root, "apply", tmp_path / "patch")
    changed = [(root / name).read_bytes() for name in ("model.bin", "wrong.inc")]
    assert changed == [b"\0two", b"\xe9\nmore\n"]


def test_runs_that_start_at_once_wait_their_turn_and_a_command_takes_no_token_limit(laptop):
    root = make_repository(laptop.home / "three")
    before = set(laptop.workspaces())
    refused = laptop.run("run", "--tokens", "5k", "--", "true", cwd=root, status=2)
    assert "--tokens cannot be used" in refused.stderr
    assert set(laptop.workspaces()) == before

    with contextlib.ExitStack() as stack:
        arguments = ("run", "--detach", "--rm", "--", "true")
        clients = [stack.enter_context(laptop.start(*arguments, cwd=root)) for _ in range(3)]
        said = [each.communicate() for each in clients]
    assert [each.returncode for each in clients] == [0, 0, 0], said
    assert len({stdout for stdout, _ in said}) == 3
