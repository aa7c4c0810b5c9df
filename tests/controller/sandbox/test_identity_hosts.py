"""A git identity cannot take a secret to a host that it was not set for."""

from types import SimpleNamespace

import pytest

from onggi_controller.errors import ConflictError
from onggi_controller.sandbox.credentials import gather_credentials
from onggi_controller.store import git_logins
from onggi_controller.store.tables import Secret, Workspace

LOGIN = {"user": "me", "secret_ref": "TOKEN"}
VAULT = SimpleNamespace(authority=lambda _: None, open=lambda _: "value")


def secret_for(hosts):
    return Secret(id="0" * 32, name="TOKEN", workspace_id="w", kind="plain", hosts=hosts)


@pytest.mark.parametrize(
    ("hosts", "sent_to", "logins"),
    [
        (["api.test"], ["api.test"], []),
        (["git.test"], ["git.test"], ["git.test"]),
        ([], ["git.test"], ["git.test"]),
    ],
)
def test_an_identity_adds_a_host_only_to_a_secret_that_has_none(hosts, sent_to, logins):
    workspace = Workspace(id="w", owner_id="u", install_phase="done", model_hosts=[], run_hosts=[])
    workspace.git_logins = {"git.test": LOGIN}
    credentials = gather_credentials(workspace, [secret_for(hosts)], VAULT)
    assert [each["hosts"] for each in credentials.secrets] == [sent_to]
    assert list(credentials.git_logins) == logins


def test_an_identity_for_another_host_is_refused(monkeypatch):
    workspace = Workspace(id="w", owner_id="u", model_hosts=[], run_hosts=[], git_logins={})
    monkeypatch.setattr(git_logins.workspaces, "get", lambda *_: workspace)
    monkeypatch.setattr(git_logins.secrets, "in_workspace", lambda *_: [secret_for(["api.test"])])
    with pytest.raises(ConflictError, match=r"TOKEN is not for git\.test"):
        git_logins.put(None, "w", "git.test", LOGIN, replace=True)
    assert workspace.git_logins == {}
