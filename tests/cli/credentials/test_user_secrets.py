"""How a repository is told from another, for the answers that are remembered."""

import uuid
from types import SimpleNamespace

from onggi.credentials.user_secrets import AllowedSecrets, ProjectIdentity, project_at, project_in
from tests.support.repositories import git, make_repository


def test_a_repository_cannot_pose_as_another(tmp_path, monkeypatch):
    monkeypatch.setenv("ONGGI_HOME", str(tmp_path / "onggi"))
    trusted = make_repository(tmp_path / "mine/app", {"src/a": ""})
    other = make_repository(tmp_path / "theirs/app", {"src/a": ""})
    for each in (trusted, other):
        git(each, "remote", "add", "origin", "https://git.test/me/app")
    known = project_at(trusted)
    assert project_at(trusted / "src") == known != project_at(other)
    git(other, "config", "core.worktree", str(trusted))
    assert project_at(other) != known

    workspace = SimpleNamespace(id=str(uuid.uuid4()))
    AllowedSecrets(known, ()).grant(None, workspace.id)
    assert project_in(workspace, trusted) == known
    AllowedSecrets(ProjectIdentity("https://git.test/them/app"), ()).grant(None, workspace.id)
    assert project_in(workspace, trusted) is None

    git(trusted, "remote", "set-url", "origin", "https://git.test/them/app")
    assert project_at(trusted) != known
