"""`onggi hibernate` on a workspace that is, or lately was, busy."""

from types import SimpleNamespace
from unittest.mock import Mock

from onggi.commands import hibernation


def test_a_script_is_not_refused_for_its_own_last_command(monkeypatch, capsys):
    busy = SimpleNamespace(
        id="w",
        name="app",
        status="ready",
        directory=None,
        sessions=[],
        held_awake_by=["traffic over SSH"],
    )
    client = Mock(**{"find.return_value": busy, "hibernate.return_value": busy})
    monkeypatch.setattr("onggi.client.Client", lambda _: client)
    hibernation.hibernate("app")
    client.hibernate.assert_called_once_with("w", archive=False, wait=True)
    assert "busy with traffic over SSH" in capsys.readouterr().err
