"""Sessions that begin with a clone: `/teleport --git-repo`, `--fast`, and a whole cloud agent."""

import json

import pytest

from tests.conformance import commands
from tests.conformance.client import HOME, LATER, NEWEST, Kimchi, session_name, succeeded
from tests.conformance.cloud_agent import CloudAgent
from tests.conformance.commands import OVERLAY_EXCLUDES, ssh
from tests.conformance.seats import WORKSPACE
from tests.support.private_git import PrivateGitMock
from tests.support.repositories import commit, git, write_files

pytestmark = pytest.mark.timeout(600)  # It may have to wait its turn for the mirror.


@pytest.fixture(scope="module")
def host(network, worker, tmp_path_factory):
    directory = tmp_path_factory.mktemp("host")
    with PrivateGitMock(network, "git.conformance.test", directory) as host:
        commit(directory / "seed", {"second": "commit"})
        git(directory / "seed", "push", "--quiet", host.repository, "main", "main:other")
        host.repository = host.repository.rename(host.repository.with_name("my.repo.git"))
        worker.save_git_token(host.name, host.token)
        yield host


@pytest.fixture
def checkout(host, tmp_path):
    git(tmp_path, "clone", "--quiet", host.repository, "local")
    write_files(
        tmp_path / "local", {"README.md": "edited\n", "new": "", ".env": "", ".kimchi/a": ""}
    )
    return tmp_path / "local"


def create(worker, name, directory, **source):
    details = {"details": {"git": source | {"targetDirectory": directory}}} if source else {}
    return worker.create_session(name, agentMode="PTY", cwd=f"{HOME}/{directory}/", **details)


def test_an_ssh_address_is_cloned_with_the_token_and_a_new_branch_can_be_pushed(worker, host):
    source = {"repo": f"git@{host.name}:team/my.repo.git", "branch": "not/there"}
    first, second = session_name("pty"), session_name("pty")
    assert succeeded(create(worker, first, "my_repo", **source)).json()["freshClone"] is True
    done = ssh(worker, "cd my_repo && ls && git push -q origin HEAD && git config --list && env")
    assert done.stdout.startswith("README.md\nsecond\n")
    assert host.token not in done.stdout
    assert "not/there" in git(host.repository, "branch")
    # Or else the client would delete what the first session made.
    assert succeeded(create(worker, second, "my_repo", **source)).json()["freshClone"] is False
    for name in (first, second):
        succeeded(worker.call("DELETE", f"session/{name}"))


@pytest.mark.one_runtime
def test_after_a_failed_clone_fast_tries_the_same_name_without_it(worker, host):
    name = session_name("pty")
    failed = create(worker, name, "fallback", repo=f"{host.url}/team/absent.git", noHistory=True)
    assert failed.is_error
    assert "absent.git" in failed.json()["message"]
    assert name not in worker.sessions()
    assert succeeded(create(worker, name, "fallback")).json()["freshClone"] is False
    assert ssh(worker, "ls -A fallback").stdout == ""
    succeeded(worker.call("DELETE", f"session/{name}"))


@pytest.mark.parametrize("generation", [LATER, NEWEST])
def test_a_cloud_agent_from_the_clone_to_its_results(seat, host, checkout, generation):
    worker = Kimchi(seat, generation).open(WORKSPACE)
    worker.wait_until_ready()
    worker.save_git_token(host.name, host.token)
    source = {"repo": f"{host.url}/team/my.repo.git", "branch": "main", "targetDirectory": ""}
    tags = {"parent_session_id": "on-the-laptop"}
    agent = CloudAgent(worker, details={"git": source | {"noHistory": True}}, tags=tags)
    assert (agent.cwd, agent.created["freshClone"]) == (f"{HOME}/{agent.name}", True)
    commands.overlay(worker, checkout, agent.created)

    with agent.connect() as socket:
        link = agent.begin(socket)
        turn = agent.prompt(link, "cwd", "facts", "write result done")
        assert link.response(turn)["result"] == {"stopReason": "end_turn"}
    cwd, facts, _ = link.said
    assert (cwd, json.loads(facts)["argv"][:2]) == (agent.cwd, ["--mode", "acp"])
    listed = worker.sessions()[agent.name]
    assert (listed["agentMode"], listed["yolo"], listed["tags"]) == ("ACP", True, tags)

    agent.delete()
    commands.sync_down(worker, f"{agent.cwd}/", f"{checkout}/", excludes=OVERLAY_EXCLUDES)
    assert (checkout / "result").read_text() == "done"
    script = f"cd {agent.cwd} && git status --short && git rev-list --count --all && git branch -r"
    script += f" | grep -c other; test ! -e /proc/{json.loads(facts)['pid']}"
    assert ssh(worker, script).stdout == " M README.md\n?? new\n?? result\n1\n0\n"
