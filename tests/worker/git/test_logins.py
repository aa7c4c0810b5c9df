"""What the real git makes of the settings that the worker writes."""

import os
import subprocess

import pytest

from onggi_common.channel.calls import CallError
from onggi_worker.git import logins
from tests.support.repositories import git, make_repository

PLACEHOLDER = "onggi_placeholder_" + "ab" * 16


def login(host="git.test", user="oauth2"):
    return {"host": host, "user": user, "placeholder": PLACEHOLDER}


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(logins, "git_settings_path", lambda: str(tmp_path / "run/gitconfig"))
    return tmp_path


def sandbox_git(home, *arguments, input=""):
    env = {"HOME": str(home), "PATH": os.environ["PATH"], "GIT_TERMINAL_PROMPT": "0"}
    env["GIT_CONFIG_SYSTEM"] = logins.git_settings_path()
    options = {"cwd": home, "env": env, "input": input, "capture_output": True, "text": True}
    return subprocess.run(["git", *arguments], **options).stdout


def credential(home, url):
    return sandbox_git(home, "credential", "fill", input=f"url={url}\n").splitlines()[2:]


def dialled(home, address):
    return sandbox_git(home, "ls-remote", "--get-url", address).strip()


def test_only_the_host_over_https_gets_the_placeholder(home):
    user = 'a "b" \\ $(touch x) #;'
    logins.apply([login("git.test:443", user), login("other.test:8443")])
    assert credential(home, "https://git.test/r") == [f"username={user}", f"password={PLACEHOLDER}"]
    assert credential(home, "https://other.test:8443/r")
    for url in ("http://git.test", "https://git.test:8443", "https://a.git.test"):
        assert credential(home, url) == []
    assert not (home / "x").exists()


@pytest.mark.parametrize(
    "address",
    [
        "git@git.test:a/b.git",
        "git@git.test:/a/b.git",
        "org-7@git.test:a/b.git",
        "Git.Test:a/b.git",
        "ssh://git@git.test/a/b.git",
        "ssh://git@git.test:2222/a/b.git",
        "git+ssh://git.test/a/b.git",
    ],
)
def test_a_remote_in_ssh_form_goes_over_https_and_its_config_is_untouched(home, address):
    logins.apply([login(), login("git.test:8443")])
    project = make_repository(home / "project")
    git(project, "remote", "add", "origin", address)
    before = (project / ".git/config").read_bytes()
    logins.notice_remotes()
    assert dialled(home, address) == "https://git.test/a/b.git"
    assert dialled(home, "git@git.test.evil:a") == "git@git.test.evil:a"
    assert (project / ".git/config").read_bytes() == before


def test_a_removed_login_leaves_nothing_and_the_users_config_is_never_written(home):
    (home / ".gitconfig").write_text(mine := "# mine\n[credential]\nhelper = store\n")
    (home / "pipe").mkdir()
    os.mkfifo(home / "pipe/.gitmodules")
    logins.apply([login()])
    assert credential(home, "https://git.test")
    logins.apply([])
    logins.notice_remotes()
    assert credential(home, "https://git.test") == []
    assert dialled(home, "git@git.test:a") == "git@git.test:a"
    assert (home / ".gitconfig").read_text() == mine


@pytest.mark.parametrize(
    "given", [None, [1], [{}], [login('a"]')], [login(user="a\n[core]")], [login("*.test")]]
)
def test_a_malformed_login_is_refused(home, given):
    with pytest.raises(CallError):
        logins.apply(given)
