"""Git LFS, worktrees and stashes in a real sandbox. tests/cli has the finer cases."""

import json

import pytest

from tests.support.mocks import GitMock, HttpsMock
from tests.support.repositories import git, make_repository
from tests.support.trees import shell

COMMIT = "git -c user.name=A -c user.email=a@a.test commit -q"


class LfsHost(GitMock, HttpsMock):
    """Serves `/media.git`, and says that its LFS objects are at `storage`."""

    def __init__(self, network, name, directory):
        seed = make_repository(directory / "seed")
        script = "git lfs install --local; git lfs track '*.bin'; echo real >a.bin; git add ."
        shell(seed, f"{script}; git commit -qm Media", directory)
        git(directory, "clone", "--quiet", "--bare", seed, directory / "served/media.git")
        super().__init__(network, name, directory / "served", directory=directory, trusted=True)
        self.storage = self.url

    def respond(self, request):
        if request.path == "/object":
            return 200, {}, b"real\n"
        if not request.path.endswith("/objects/batch"):
            return super().respond(request)
        actions = {"actions": {"download": {"href": f"{self.storage}/object"}}}
        objects = [each | actions for each in json.loads(request.body)["objects"]]
        kind = {"Content-Type": "application/vnd.git-lfs+json"}
        return 200, kind, json.dumps({"objects": objects}).encode()


@pytest.fixture
def host(network, tmp_path):
    with LfsHost(network, "git.lfs.test", tmp_path) as host:
        yield host


def test_a_clone_has_its_lfs_files_or_says_why_not(laptop, host, network, tmp_path):
    (tmp_path / "kimchi_workspace.yaml").write_text("{}\n")
    clone = ("--git-repo", f"{host.url}/media.git", "--no-git-token")
    workspace = laptop.teleport(tmp_path, *clone)["workspace"]
    assert laptop.sh(workspace, "cat a.bin; git status --short") == "real\n"
    with HttpsMock(network, "storage.lfs.test", tmp_path, trusted=True) as storage:
        host.storage = storage.url
        refusal = laptop.run("teleport", "--detach", *clone, cwd=tmp_path, status=1).stderr
    assert "storage.lfs.test" in refusal
    assert "egressPolicy" in refusal


@pytest.mark.one_runtime
def test_all_that_git_knows_outlives_the_workspace_and_the_rest_is_named(laptop):
    project = make_repository(laptop.home / "carried", {".gitignore": "results\n", "a.txt": "a\n"})
    workspace = laptop.teleport(project)["workspace"]
    assert "warning" not in laptop.run("delete", workspace, status=2).stderr
    laptop.sh(
        workspace,
        f"""set -e; git lfs track '*.bin'
        for n in 1 2; do echo version $n >data.bin; git add .; {COMMIT} -m $n; done
        echo stashed >a.txt; git stash -q
        git worktree add -q --detach ../feature; echo edited >../feature/a.txt
        mkdir results; echo weights >results/model.ckpt; echo plan >~/PLAN.md""",
    )
    report = laptop.json("pull", cwd=project)
    assert set(report["skipped"]) == {"~/PLAN.md", "results/model.ckpt"}
    said = laptop.run("delete", workspace, "--yes", cwd=project).stderr
    assert "no pull brings:\n  ~/PLAN.md\n  results/model.ckpt\n" in said
    assert said.count("warning") == 1
    assert git(project, "show", "stash:a.txt", "feature-from-sandbox:a.txt") == "stashed\nedited\n"
    assert git(project, "show", "main~:data.bin").startswith("version https://git-lfs")
    stored = {each.read_text() for each in project.glob(".git/lfs/objects/*/*/*")}
    assert stored == {"version 1\n", "version 2\n"}
