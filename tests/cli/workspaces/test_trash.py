"""The client's side of the trash, against servers that are too old or say too much."""

import uuid

import pytest

from onggi.api.client import Client
from onggi.connection.transport import Transport
from onggi.errors import ApiError, OutdatedServerError
from onggi.state import folders
from onggi.state.servers import Server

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


def test_a_server_with_no_trash_is_not_asked_to_delete(client_of):
    def answer(method, path):
        assert (method, path) == ("GET", "/v1/trash")
        raise ApiError(404, "Not Found")

    with pytest.raises(OutdatedServerError):
        client_of(answer).delete(HERE)


def test_a_server_cannot_have_the_records_of_anothers_workspace_dropped(client_of):
    client = client_of(lambda *_: {"ids": [HERE, ELSEWHERE]})
    client.trash.heard_of(HERE)
    assert [each.name for each in folders.all_trees().iterdir()] == [ELSEWHERE]
