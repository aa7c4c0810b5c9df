"""Each release's own code writes its state, and the current code must open all of it.

Both versions are driven through the command line alone, so these tests hold however the code
inside changes. A laptop is upgraded by replacing the program that it runs.
"""

import contextlib
import functools
import subprocess
from types import SimpleNamespace

import pytest

from tests.releases.installed import RELEASES, since
from tests.support.laptop import INSTALLED, Laptop, embedded_laptop
from tests.support.mocks import HttpsMock
from tests.support.repositories import git, make_repository, write_files
from tests.support.tmux import Tmux
from tests.support.waiting import eventually

pytestmark = pytest.mark.sandbox

API, GIT_HOST = "api.releases.test", "git.releases.test"
LINES = "".join(f"line {number}\n" for number in range(1, 10))
CONTENT = "cat README.md draft.txt ~/notes; git log --format=%s; git status --porcelain"


@pytest.fixture(scope="module")
def upgraded_from(network, program_of, tmp_path_factory):
    """Gives what a user of a release had made, after the upgrade. Each is made only once."""

    @functools.cache
    def upgrade(version):
        laptop = embedded_laptop(tmp_path_factory.mktemp("laptop"), network)
        # As for most users, the config and the state are in folders of their own.
        del laptop.env["ONGGI_HOME"]
        laptop.state, laptop.program = laptop.home / ".local/state/onggi", program_of(version)
        laptops.callback(laptop.close)
        old = SimpleNamespace(laptop=laptop, kept=keep(laptop))
        old.pulled, old.edited = pull_once(laptop), edit_at_both_ends(laptop)
        old.resent = edit_here(laptop)
        if version in since("0.2.0"):
            work = ("sh", "-c", "echo said-in-a-run; echo result >by-a-run.txt")
            options = ("--workspace", old.kept.id, "--allow-dirty")
            laptop.run("run", "Write it", *options, "--", *work, cwd=old.kept.project)
            (old.run,) = (each["run"] for each in laptop.json("runs", "list"))
            laptop.run("snapshot", old.kept.id, "--name", "before")
            laptop.run("ssh-config", "--yes")
        old.kept.content = laptop.sh(old.kept.id, CONTENT)
        old.listed = laptop.workspaces()

        laptop.run("down")
        laptop.program = INSTALLED
        return old

    with contextlib.ExitStack() as laptops:
        yield upgrade


def teleported(laptop, name, *arguments):
    """A project with uncommitted work, of which only Onggi's record knows the version sent."""
    project = make_repository(laptop.home / name)
    write_files(project, {"draft.txt": LINES, "scrap.txt": "scrap\n", "same.txt": "same\n"})
    workspace = laptop.teleport(project, "--allow-dirty", *arguments)["workspace"]
    return SimpleNamespace(project=project, id=workspace)


def keep(laptop):
    """A workspace with a tab, a secret, an allowed host, a synced file and a refused token."""
    kept = teleported(laptop, "kept", "first-tab")
    laptop.sh(kept.id, "echo private >~/notes; git commit -qm 'Made there' --allow-empty")
    laptop.run("egress", "allow", kept.id, API, cwd=kept.project)
    laptop.run("secret", "set", "TOKEN", "--host", API, "--workspace", kept.id, input="real-value")
    write_files(kept.project, {"synced/a.txt": "one\n", "synced/b.txt": "one\n"})
    laptop.run("sync", "up", "--source", "synced", "--target", "kept", cwd=kept.project)

    git(kept.project, "remote", "add", "origin", f"https://{GIT_HOST}/kept.git")
    again = ("teleport", "second-tab", "--workspace", kept.id, "--allow-dirty", "--detach")
    with contextlib.closing(Tmux(laptop.env)) as terminal:
        terminal.start(laptop.command([laptop.program, *again], kept.project))
        terminal.wait_for(f"Token for {GIT_HOST}")
        terminal.enter("never")
        terminal.wait_for("status=0")
    return kept


def pull_once(laptop):
    pulled = teleported(laptop, "pulled")
    laptop.sh(pulled.id, "echo theirs >>README.md; git commit -qam Theirs")
    laptop.sh(pulled.id, "echo theirs >>draft.txt; rm scrap.txt; echo new >new.txt")
    pulled.before = tree(pulled.project)
    laptop.run("pull", cwd=pulled.project)
    pulled.after = tree(pulled.project)
    return pulled


def edit_at_both_ends(laptop):
    edited = teleported(laptop, "edited")
    laptop.sh(edited.id, "sed -i 's/line 9/theirs/' draft.txt")
    write_files(edited.project, {"draft.txt": LINES.replace("line 1", "mine")})
    (edited.project / "scrap.txt").unlink()
    return edited


def edit_here(laptop):
    resent = teleported(laptop, "resent")
    write_files(resent.project, {"draft.txt": "mine\n"})
    (resent.project / "scrap.txt").unlink()
    return resent


def tree(project):
    files = {each.name: each.read_text() for each in project.iterdir() if each.is_file()}
    return files, git(project, "log", "--format=%H"), git(project, "status", "--porcelain")


def tabs(workspace):
    return sorted(session["name"] for session in workspace["sessions"])


@pytest.mark.parametrize("version", RELEASES)
def test_workspaces_are_listed_and_wake_with_their_files_and_tabs(upgraded_from, version):
    old = upgraded_from(version)
    names = {id: each["name"] for id, each in old.laptop.workspaces().items()}
    assert names == {id: each["name"] for id, each in old.listed.items()}
    assert len(names) == 4
    old.laptop.run("wake", old.kept.id)
    assert "private\nMade there\n" in old.kept.content
    assert old.laptop.sh(old.kept.id, CONTENT) == old.kept.content
    assert {"first-tab", "second-tab"} <= set(tabs(old.laptop.workspaces()[old.kept.id]))


@pytest.mark.parametrize("version", RELEASES)
def test_a_secret_an_allowed_host_and_an_answer_are_kept(upgraded_from, version, api):
    old = upgraded_from(version)
    api.requests.clear()
    old.laptop.sh(old.kept.id, f'curl -fsS -H "Authorization: Bearer $TOKEN" {api.url}')
    assert [each.headers["Authorization"] for each in api.requests] == ["Bearer real-value"]
    old.laptop.run("git-token", "forget", GIT_HOST)
    old.laptop.run("git-token", "forget", GIT_HOST, status=1)


@pytest.fixture(scope="module")
def api(network, tmp_path_factory):
    with HttpsMock(network, API, tmp_path_factory.mktemp("api"), trusted=True) as api:
        yield api


@pytest.mark.parametrize("version", RELEASES)
def test_pull_merges_against_the_old_record(upgraded_from, version):
    old = upgraded_from(version)
    laptop, project = old.laptop, old.edited.project
    merged = LINES.replace("line 1", "mine").replace("line 9", "theirs")
    # No workspace is named, so the directory's own must be remembered.
    outcome = laptop.json("pull", cwd=project)
    assert (outcome["merged"], outcome["conflicts"]) == (["draft.txt"], {})
    assert (project / "draft.txt").read_text() == merged
    assert not (project / "scrap.txt").exists()


@pytest.mark.parametrize("version", RELEASES)
def test_a_second_teleport_sends_only_what_changed(upgraded_from, version):
    old = upgraded_from(version)
    laptop, project, workspace = old.laptop, old.resent.project, old.resent.id
    identity = "stat -c '%i %z' README.md same.txt"
    before = laptop.sh(workspace, identity)
    done = laptop.run(
        "teleport", "--workspace", workspace, "--allow-dirty", "--detach", cwd=project
    )
    assert "Sending 1 file (5 bytes)" in done.stderr
    assert laptop.sh(workspace, identity) == before
    assert laptop.sh(workspace, "cat draft.txt; ls") == "mine\nREADME.md\ndraft.txt\nsame.txt\n"


@pytest.mark.parametrize("version", RELEASES)
def test_undo_takes_back_a_pull_that_the_release_made(upgraded_from, version):
    old = upgraded_from(version)
    laptop, pulled = old.laptop, old.pulled
    assert tree(pulled.project) == pulled.after != pulled.before
    laptop.run("pull", "--undo", cwd=pulled.project)
    assert tree(pulled.project) == pulled.before
    laptop.run("pull", cwd=pulled.project)
    assert tree(pulled.project) == pulled.after


@pytest.mark.parametrize("version", RELEASES)
def test_sync_knows_which_end_changed_a_file(upgraded_from, version):
    old = upgraded_from(version)
    write_files(old.kept.project, {"synced/a.txt": "mine\n", "synced/b.txt": "mine\n"})
    old.laptop.sh(old.kept.id, "echo theirs >synced/b.txt")
    command = ("sync", "up", "--source", "synced", "--target", "kept")
    outcome = old.laptop.json(*command, cwd=old.kept.project, status=1)
    assert outcome["conflicts"] == ["synced/b.txt"]


@pytest.mark.parametrize("version", since("0.2.0"))
def test_a_runs_log_and_patch_open(upgraded_from, version):
    old = upgraded_from(version)
    assert old.laptop.json("runs", "show", old.run)["status"] == "complete"
    assert "said-in-a-run" in old.laptop.run("runs", "logs", old.run).stdout
    patch = old.laptop.run("runs", "diff", old.run).stdout
    assert "+++ b/by-a-run.txt\n@@ -0,0 +1 @@\n+result\n" in patch


@pytest.mark.parametrize("version", since("0.2.0"))
def test_a_snapshot_forks_with_its_files_and_tabs(upgraded_from, version):
    old = upgraded_from(version)
    fork = old.laptop.json("fork", "before")["workspace"]
    try:
        assert old.laptop.sh(fork, CONTENT) == old.kept.content
        assert {"first-tab", "second-tab"} <= set(tabs(old.laptop.workspaces()[fork]))
    finally:
        old.laptop.run("delete", fork, "--yes", "--purge")


@pytest.mark.parametrize("version", since("0.2.0"))
def test_an_ssh_host_still_connects(upgraded_from, version):
    old = upgraded_from(version)
    laptop, host = old.laptop, f"onggi-{old.listed[old.kept.id]['name']}"
    ssh = ["ssh", "-F", laptop.home / ".ssh/config", "-o", "BatchMode=yes", host, "cat ~/notes"]
    done = subprocess.run(laptop.command(ssh), env=laptop.env, capture_output=True, text=True)
    assert done.stdout == "private\n", done.stderr


@pytest.mark.parametrize("version", RELEASES)
def test_the_new_cli_stops_a_releases_own_controller(network, program_of, tmp_path, version):
    """After an upgrade the old controller still runs, and only `down` replaces it."""
    with contextlib.closing(Laptop(tmp_path, network, program=program_of(version))) as old:
        workspace = old.teleport(make_repository(tmp_path / "project"))["workspace"]
        new = Laptop(tmp_path, network)
        new.run("down")
        old.program = INSTALLED  # It cleans up, and the new controller is about to start.
        assert new.workspaces()[workspace]["status"] == "hibernated"


@contextlib.contextmanager
def serving(server, port, is_up):
    with server.start("serve", "--port", str(port)) as process:
        try:
            eventually(is_up)
            yield
        finally:
            process.terminate()
            process.communicate()


@pytest.mark.parametrize("version", RELEASES)
def test_a_server_is_upgraded_under_a_running_sandbox(network, program_of, tmp_path, version):
    """The user's saved login, from the release, must serve the upgraded client too."""
    server = Laptop(tmp_path / "server", network, program=program_of(version))
    user = Laptop(tmp_path / "user", network, program=program_of(version))
    port = 18440 + list(RELEASES).index(version)

    def is_up():
        health = ["curl", "-fs", f"http://127.0.0.1:{port}/healthz"]
        return subprocess.run(network.command(health), capture_output=True).returncode == 0

    try:
        with serving(server, port, is_up):
            key = server.json("admin", "key", "create", "ann")["key"]
            user.run("login", f"http://127.0.0.1:{port}", input=key)
            sent = teleported(user, "project", "the-tab")
            workspace = sent.id
            user.sh(workspace, "echo private >~/notes; touch /tmp/same-start")

        server.program = INSTALLED
        with serving(server, port, is_up):
            other = make_repository(tmp_path / "other")
            refused = user.run("teleport", "--detach", cwd=other, status=1)
            assert "Upgrade Onggi on your machine" in refused.stderr

            user.program = INSTALLED
            listed = user.workspaces()[workspace]
            assert (listed["status"], tabs(listed)) == ("ready", ["the-tab"])
            user.sh(workspace, "test -e /tmp/same-start")
            refused = user.run("pull", workspace, cwd=sent.project, status=1)
            assert "`onggi hibernate REF`" in refused.stderr
            user.run("hibernate", workspace, "--yes")
            assert user.workspaces()[workspace]["status"] == "hibernated"
            user.run("wake", workspace)
            assert user.sh(workspace, "test ! -e /tmp/same-start && cat ~/notes") == "private\n"
            assert tabs(user.workspaces()[workspace]) == ["the-tab"]
    finally:
        server.close()
