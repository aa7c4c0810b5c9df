"""`onggi hibernate` on a workspace that is busy."""

from types import SimpleNamespace
from unittest.mock import Mock

from onggi.commands import hibernation


def test_a_script_is_warned_and_not_refused(monkeypatch, capsys):
    busy = SimpleNamespace(
        id="w",
        name="app",
        status="ready",
        directory=None,
        sessions=[],
        held_awake_by=["the command sleep"],
    )
    client = Mock(
        **{f"{call}.return_value": busy for call in ("find", "workspace_now", "hibernate")}
    )
    monkeypatch.setattr("onggi.api.client.Client", lambda _: client)
    hibernation.hibernate("app")
    client.hibernate.assert_called_once_with("w", archive=False, wait=True)
    assert "busy with the command sleep" in capsys.readouterr().err
