"""The client's side of the trash, against a server that says too much."""

import uuid

import pytest

from onggi.api.client import Client
from onggi.connection.transport import Transport
from onggi.state import folders
from onggi.state.servers import Server
from onggi.workspaces.trash import Trash

HERE, ELSEWHERE = (str(uuid.UUID(int=n)) for n in (1, 2))


@pytest.fixture
def client_of(tmp_path, monkeypatch):
    monkeypatch.setenv("ONGGI_HOME", str(tmp_path))
    for each in (HERE, ELSEWHERE):
        folders.of_workspace(each).mkdir(parents=True)

    def make(answer):
        monkeypatch.setattr(
            Transport, "request", lambda _, method, path, **__: answer(method, path)
        )
        return Client(Server("https://onggi.test", "made-up"))

    return make


def test_a_server_cannot_have_the_records_of_anothers_workspace_dropped(client_of):
    client = client_of(lambda *_: {"ids": [HERE, ELSEWHERE]})
    Trash(client).note_deletion_elsewhere(HERE)
    assert [each.name for each in folders.all_trees().iterdir()] == [ELSEWHERE]
