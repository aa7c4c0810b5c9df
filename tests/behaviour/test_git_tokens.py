"""Private clones, fetches and pushes, with no token in the sandbox."""

import base64
import contextlib

import pytest

from tests.support.private_git import PrivateGitMock
from tests.support.repositories import commit, git
from tests.support.tmux import Tmux

# It is searched out here, since a pattern that was sent in would itself be a copy of the token.
# What is left out is read-only. Without -size, find takes a mounted /dev/zero for a file.
EVERYTHING = r"""
env; git config --list; echo url=$(git remote get-url origin) | git credential fill
find /proc -maxdepth 2 \( -name environ -o -name cmdline -o -name mountinfo \) -exec cat {} +
find / \( -path /proc -o -path /sys -o -path /usr -o -path /opt/onggi \) -prune \
  -o -type f -size +0 -readable -exec cat {} +
true
"""


@pytest.fixture
def host(network, tmp_path, request):
    with PrivateGitMock(network, f"{request.param}.tokens.test", tmp_path) as host:
        yield host


def assert_holds_no_token(laptop, workspace, token):
    seen = laptop.sh(workspace, EVERYTHING, text=False)
    assert b"password=onggi_placeholder_" in seen
    assert b"KIMCHI_SANDBOX=1\0" in seen  # from /proc
    assert b"repositoryformatversion = 0" in seen  # from a file
    # In base64, a token reads in one of three ways, by what comes before it.
    encoded = [base64.b64encode(b"x" * shift + token.encode())[4:-4] for shift in range(3)]
    assert [form for form in (token.encode(), *encoded) if form in seen] == []


@pytest.mark.parametrize("host", ["push"], indirect=True)
def test_a_push_to_an_ssh_remote_works_with_no_token_in_the_sandbox(laptop, host, tmp_path):
    project, address = tmp_path / "seed", f"ssh://deploy@{host.name}:2222/team/jar.git"
    git(project, "remote", "add", "origin", address)
    git(project, "remote", "add", "short", f"git@{host.name}:team/jar.git")
    host.user, asked = "me", tmp_path / "asked"
    helper = f"!f() {{ touch {asked}; echo username=me; echo password={host.token}; }}; f"
    git(project, "config", "credential.helper", helper)

    workspace = laptop.teleport(project, "--yes", "--no-git-token")["workspace"]
    laptop.teleport(project, "--workspace", workspace)
    assert not asked.exists()
    assert workspace not in laptop.run("secret", "list", "--json").stdout
    configs = "cat .git/config ~/.gitconfig"
    before = laptop.sh(workspace, configs)

    laptop.teleport(project, "--workspace", workspace, "--yes")
    # Larger than git's buffer, so that it is sent in chunks.
    change = "head -c 3000000 /dev/urandom > big && git add big && git commit -qm Pushed"
    laptop.sh(workspace, f"{change} && git push -q origin main")
    assert git(host.repository, "log", "-1", "--format=%s") == "Pushed\n"
    git(project, "pull", "--quiet", host.repository, "main")
    commit(project, {"new": "x"}, "Fetched")
    git(project, "push", "--quiet", host.repository, "main")
    fetched = laptop.sh(workspace, "git fetch -q short && git log -1 --format=%s short/main")
    assert fetched == "Fetched\n"
    assert laptop.sh(workspace, configs) == before
    assert_holds_no_token(laptop, workspace, host.token)

    laptop.run("secret", "delete", "git-token-push_tokens_test", "--workspace", workspace)
    clone = ("--workspace", workspace, "--git-repo", f"{host.url}/team/jar.git")
    assert "Forward a token" in laptop.run("teleport", *clone, status=1).stderr


@pytest.mark.parametrize("host", ["clone"], indirect=True)
def test_a_private_clone_with_a_token_that_is_typed_unseen(laptop, host, tmp_path):
    (tmp_path / "kimchi_workspace.yaml").write_text("{}\n")
    teleport = [laptop.program, "teleport", "--detach", "--git-repo"]
    with contextlib.closing(Tmux(laptop.env, 200)) as tmux:
        tmux.start(laptop.command([*teleport, f"git@{host.name}:team/jar.git"], tmp_path))
        tmux.wait_for(f"Token for {host.name}")
        tmux.enter(host.token)
        tmux.wait_for("status=")
        assert "status=0" in tmux.text(), tmux.text()
        assert host.token not in tmux.text()
    assert laptop.sh("jar", "cat README.md && git push -q origin main:copy") == "private\n"
    assert "copy" in git(host.repository, "branch")
    laptop.sh("jar", "echo more >>README.md")
    assert "up-to-date clone" in laptop.run("pull", "jar", cwd=tmp_path, status=2).stderr
    laptop.run("pull", "jar", cwd=tmp_path / "seed")
    assert (tmp_path / "seed/README.md").read_text() == "private\nmore\n"
    assert_holds_no_token(laptop, "jar", host.token)
