"""Both ends of a tree transfer on one machine: real git and rsync, with a shell in place of SSH."""

import os
import shlex
import subprocess
import sys

import pytest

from onggi.transfer.push import payload
from onggi.transfer.push.prefetch import Prefetch
from onggi.transfer.push.sender import send
from onggi.transfer.push.survey import survey
from tests.support.repositories import GIT_ENVIRONMENT, commit, git, make_repository, write_files

WORKSPACE = "00000000-0000-4000-8000-000000000001"
# What has to read the same at both ends.
VIEWS = (
    "git status --porcelain=v2 --branch",
    "git status",
    "git diff",
    "git diff --cached",
    "git ls-files --stage -v",
    "git for-each-ref refs/heads refs/tags refs/remotes",
    "git log --branches --tags --remotes $(git rev-parse -q --verify HEAD) --decorate --",
)


def shell(directory, script, home):
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=directory,
        env=GIT_ENVIRONMENT | {"HOME": str(home), "GIT_CONFIG_GLOBAL": f"{home}/.gitconfig"},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout)


def snapshot(directory):
    """Everything under a directory, byte for byte."""
    return {
        str(path.relative_to(directory)): (
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        )
        for path in directory.rglob("*")
    }


def make_large_repository(path, count=1200):
    files = {f"package{n % 40}/module{n}.py": f"value = {n}\n" * (n % 50) for n in range(count)}
    make_repository(path, files)
    for n in range(3):
        commit(path, {f"package{n}/module{n}.py": f"revision = {n}\n"}, f"Revise {n}")
    git(path, "tag", "--annotate", "--message", "First", "v1")
    write_files(path, {"package0/module0.py": "edited\n", "notes.txt": "new\n"})
    return path


class LocalShell:
    """Stands where `Ssh` does, and runs commands with another home and no user's config."""

    host = "sandbox@workspace"
    is_local = False

    def __init__(self, home):
        self.home = home
        self.env = {"HOME": str(home), "PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        self.script = home.parent / "remote-shell"
        # rsync passes `-l USER HOST`, then words for a shell.
        path = shlex.quote(self.env["PATH"])
        self.script.write_text(f'#!/bin/sh\nshift 3\ncd && PATH={path} exec sh -c "$*"\n')
        self.script.chmod(0o755)

    def command(self, argv):
        return [sys.executable, *argv[1:]]

    def rsync_shell(self):
        return str(self.script)


class Ends:
    def __init__(self, directory):
        self.home, self.sandbox = directory / "home", directory / "sandbox"
        self.home.mkdir()
        self.sandbox.mkdir()
        self.local, self.remote = self.home / "project", self.sandbox / "my project"
        self.ssh = LocalShell(self.sandbox)

    def here(self, script):
        return shell(self.local, script, self.home)

    def there(self, script):
        return shell(self.remote, script, self.sandbox)

    def survey(self, **options):
        return survey(self.local, **{"allow_dirty": True, "force": False} | options)

    def teleport(self, **options):
        self.send(found := self.survey(**options))
        return found

    def send(self, found, workspace=WORKSPACE):
        with Prefetch(found) as prefetch:
            send(prefetch, self.ssh, workspace, str(self.remote))

    def assert_same(self, inside="."):
        views = "\n".join((f"cd {inside}", *VIEWS))
        assert self.there(views) == self.here(views)
        assert self.there(f"cd {inside}; git fsck --no-dangling --no-progress") == ""


@pytest.fixture(name="carrier", params=["rsync", "enclosed"], autouse=True)
def carrier_fixture(request, monkeypatch):
    """Runs a module's tests with each way that small files can travel."""
    if request.param == "rsync":
        monkeypatch.setattr(payload, "ENCLOSED_BYTES", 0)


@pytest.fixture(name="ends")
def ends_fixture(tmp_path, monkeypatch):
    """A laptop with a small repository, and an empty sandbox."""
    ends = Ends(tmp_path)
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(ends.home))
    monkeypatch.setenv("ONGGI_HOME", str(ends.home / "onggi"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    make_repository(ends.local, {"a.txt": "a\n", "b.txt": "b\n", "src/c.txt": "c\n"})
    return ends
