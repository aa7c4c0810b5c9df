"""The teleport command around the transfer: names, sessions, templates and clean-up."""

import signal

import pytest

from tests.support.mocks import TcpMock
from tests.support.repositories import commit, make_repository
from tests.support.waiting import eventually


def test_the_session_runs_the_command_where_the_user_stood(laptop, tmp_path):
    project = make_repository(tmp_path / "my project", {"src/a": "a"})
    script = 'printf "%s|" "$PWD" "$@" > ~/seen; exec sleep 600'
    arrival = laptop.teleport(
        project / "src", "work", "--", "sh", "-c", script, "sh", "a b", "--json"
    )
    assert arrival | {"workspace": ""} == {
        "workspace": "",
        "name": "my project",
        "session": "work",
        "cwd": "/home/sandbox/my project/src",
    }
    seen = eventually(lambda: laptop.sh("my project", "cat ~/seen", status=None))
    assert seen == "/home/sandbox/my project/src|a b|--json|"
    assert laptop.sessions(arrival["workspace"]) == {"work": True}
    author = laptop.sh(
        "my project", "git commit -q --allow-empty -m x && git log -1 --format=%an/%ae"
    )
    assert author == "Test/test@example.test\n"


@pytest.mark.one_runtime
def test_each_teleport_gets_a_workspace_with_a_name_of_its_own(laptop, tmp_path):
    project = make_repository(tmp_path / "twice")
    flags = ("--no-git-token", "--skip-session")
    assert [laptop.teleport(project, *flags)["name"] for _ in range(2)] == ["twice", "twice-2"]


@pytest.mark.one_runtime
def test_reuse_leaves_no_pile_of_shells_and_says_when_the_template_has_changed(laptop, tmp_path):
    project = make_repository(tmp_path / "reused", {"kimchi_workspace.yaml": "dependencies: []\n"})
    workspace = laptop.teleport(project)["workspace"]
    again = ("teleport", "--workspace", "reused", "--detach")
    commit(project, {"kimchi_workspace.yaml": "# only a comment\n"})
    assert "has changed" not in laptop.run(*again, cwd=project).stderr
    commit(project, {"kimchi_workspace.yaml": "egressPolicy: {allowed: [a.test]}\n"})
    assert "teleport into a new workspace" in laptop.run(*again, cwd=project).stderr
    assert laptop.sessions(workspace) == {"main": True}
    assert laptop.teleport(project, *again[1:], "--", "cat")["session"] == "main-2"
    assert laptop.teleport(project, *again[1:], "other")["session"] == "other"
    taken = laptop.run(*again, "main", "--", "true", cwd=project, status=2)
    assert "still running" in taken.stderr
    clone = ("main", "--git-repo", "http://absent.test/r.git")
    assert "still running" in laptop.run(*again, *clone, cwd=project, status=2).stderr
    assert laptop.workspaces()[workspace]["directory"] == "/home/sandbox/reused"
    assert workspace in laptop.workspaces()


@pytest.mark.one_runtime
@pytest.mark.parametrize(
    ("arguments", "template", "named"),
    [
        (["--branch", "x"], "{}", "--git-repo"),
        (["bad name"], "{}", "session's name"),
        ([], "resources:\n  cpu: 4\n", "resources.cpu"),
        (["--git-repo", "https://u:FAKE@git.test/r"], "{}", "credentials"),
    ],
)
def test_bad_input_leaves_no_workspace(laptop, tmp_path, arguments, template, named):
    project = make_repository(tmp_path / "refused", {"kimchi_workspace.yaml": template})
    before = laptop.workspaces().keys()
    refusal = laptop.run("teleport", "--detach", *arguments, cwd=project, status=2).stderr
    assert named in refusal
    assert "FAKE" not in refusal
    assert laptop.workspaces().keys() == before


@pytest.mark.one_runtime
def test_a_failed_clone_removes_only_a_workspace_that_it_made(laptop, tmp_path):
    project = make_repository(tmp_path / "kept")
    laptop.teleport(project)
    before = laptop.workspaces().keys()
    clone = ("teleport", "--detach", "--git-repo", "http://absent.test/r.git")
    assert "absent.test" in laptop.run(*clone, status=1).stderr
    laptop.run(*clone, "--workspace", "kept", status=1)
    assert laptop.workspaces().keys() == before


@pytest.mark.one_runtime
@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGHUP])
def test_an_interrupt_leaves_no_half_made_workspace(laptop, network, interrupt):
    def never_answer(connection):
        while connection.recv(1024):
            pass

    before = laptop.workspaces().keys()
    with TcpMock(network, f"slow{interrupt.value}.test", script=never_answer) as host:
        teleport = laptop.start(
            *("teleport", "--git-repo", f"http://{host.name}:{host.port}/r"),
            preexec_fn=lambda: signal.signal(interrupt, signal.SIG_DFL),
        )
        eventually(lambda: host.connections)
        teleport.send_signal(interrupt)
        _, said = teleport.communicate()
    assert (teleport.returncode, "Traceback" in said) == (130, False)
    assert laptop.workspaces().keys() == before
