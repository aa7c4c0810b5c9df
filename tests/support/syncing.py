"""Both ends of a sync: real ssh and rsync, to a folder that stands for the sandbox."""

import sys
from pathlib import Path

import pytest

from onggi.connection.ssh import Ssh
from onggi.transfer.sync.operation import Request, sync
from tests.support.repositories import make_repository
from tests.support.ssh_server import SshServer
from tests.support.trees import WORKSPACE


@pytest.fixture(name="server", scope="module")
def server_fixture(tmp_path_factory):
    server = SshServer(tmp_path_factory.mktemp("ssh"))
    yield server
    server.close()


class Ends:
    def __init__(self, server, folder):
        self.server = server
        self.here = folder / "it's: here"
        self.there = server.home / f"{folder.name} $t'here*"
        self.here.mkdir()
        self.there.mkdir()

    def run(self, up, source, target, **options):
        request = Request(up, str(source), str(target), **options)
        return sync(Ssh(self.server.access), WORKSPACE, request)

    def up(self, **options):
        return self.run(True, f"{self.here}/", self.there.name, **options)

    def down(self, **options):
        return self.run(False, f"~/{self.there.name}/", self.here, **options)

    def repository(self, files):
        self.here.rmdir()
        make_repository(self.here, files)


@pytest.fixture(name="ends")
def ends_fixture(server, tmp_path, monkeypatch):
    monkeypatch.setattr("onggi.connection.helper.SANDBOX_PYTHON", sys.executable)
    monkeypatch.setenv("ONGGI_HOME", str(tmp_path / "onggi"))
    yield Ends(server, tmp_path)
    for program in server.programs.iterdir():
        program.unlink()


@pytest.fixture(name="way", params=["up", "down"])
def way_fixture(request, ends):
    """The source, the target and the sync between them."""
    return (
        (ends.here, ends.there, ends.up)
        if request.param == "up"
        else (ends.there, ends.here, ends.down)
    )


def files(folder):
    found = {str(path.relative_to(folder)): path for path in Path(folder).rglob("*")}
    return {
        name: path.read_bytes().decode()
        for name, path in found.items()
        if path.is_file() and not name.startswith(".git/")
    }
