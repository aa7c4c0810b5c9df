"""Which token is found, and that none is taken without a yes. Git and its helpers are real."""

import json
import os
import shutil
import uuid
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onggi.credentials import git_logins, git_tokens
from onggi.credentials.git_logins import Login, parse_remote, push_address
from onggi.errors import UsageError
from onggi.state import answers
from onggi.transfer.push.survey import Survey
from onggi.workspaces.teleport.plan import TeleportPlan
from onggi.workspaces.teleport.questions import Questions
from onggi.workspaces.teleport.request import Consent, Source, TeleportRequest
from tests.support.repositories import git, make_repository
from tests.support.typist import typing

ADDRESS = "git@git.test:a/b.git"
STORED = Login("me", "FAKE-stored")
LONG = "f4" * 20
WORKSPACE = SimpleNamespace(id=str(uuid.UUID(int=1)))


@pytest.fixture
def user(tmp_path, monkeypatch):
    """Has a helper that leaves a mark; `offer("y")` answers on a terminal, `offer()` has none."""
    for name in ("HOME", "ONGGI_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.delenv("GIT_CONFIG_GLOBAL", raising=False)
    project = make_repository(tmp_path / "project")
    helper = "!f() { cat > ~/asked; echo username=me; echo password=FAKE-stored; }; f"
    git(project, "config", "credential.https://git.test.helper", helper)
    client = SimpleNamespace(server_name="https://one.test", secrets=list)

    def offer(*typed, address=ADDRESS, yes=False, into=None):
        """Each call forgets the repository's answers, so only `always` and `never` last."""
        consent = Consent(git_token=yes, afresh=True)
        request = TeleportRequest(Source(project), consent)
        plan = TeleportPlan(project, "project", Survey(project, ""), {}, "/", into=into)
        with typing(*typed):
            questions = Questions(client, request, consent, plan)
            outcome = questions.about_git_token(address)
            questions.put()
            token = outcome()
        return token and token.login

    return SimpleNamespace(offer=offer, client=client, project=project, asked=tmp_path / "asked")


def test_no_token_is_taken_without_a_yes(user):
    assert user.offer() is None
    assert not user.asked.exists()
    assert user.offer(address="https://me:FAKE@git.test/r") is None
    assert user.offer("", "n") is None
    assert user.offer("what?", "Y") == user.offer(yes=True) == STORED
    assert user.offer() is None
    assert "host=git.test\n" in user.asked.read_text()


def test_an_answer_is_remembered_for_one_server_and_host_until_forgotten(user):
    assert user.offer("always") == user.offer() == STORED
    assert user.offer(address="https://me:FAKE@other.test/r") is None
    user.client.server_name = "https://two.test"
    assert user.offer() is user.offer("never") is user.offer("y") is user.offer(yes=True) is None
    assert git_tokens.forget(user.client, "Git.Test")
    assert not git_tokens.forget(user.client, "git.test")
    assert user.offer("y") == STORED


def test_a_workspace_that_has_the_token_brings_no_second_question(user):
    held = SimpleNamespace(workspace_id=WORKSPACE.id, name="git-token-git_test")
    user.client.secrets = lambda: [held]
    assert user.offer("y", into=WORKSPACE) is None
    assert user.offer("y", into=SimpleNamespace(id="another")) == STORED


def test_a_changed_token_is_replaced_unless_it_is_anothers_or_was_set_by_hand(user):
    def helper_gives(name, token):
        helper = f"!f() {{ echo username={name}; echo password={token}; }}; f"
        git(user.project, "config", "credential.https://git.test.helper", helper)

    held = SimpleNamespace(workspace_id=WORKSPACE.id, name="git-token-git_test", updated_at="one")
    user.client.secrets, user.client.set_secret = lambda: [held], lambda *_, **__: held
    git_tokens.GitToken("git.test", STORED, renewable=True).forward(user.client, WORKSPACE.id)
    helper_gives("me", "FAKE-renewed")
    assert user.offer(into=WORKSPACE) == Login("me", "FAKE-renewed")
    assert user.offer("n", into=WORKSPACE) == Login("me", "FAKE-renewed")
    helper_gives("boss", "FAKE-boss")
    assert user.offer(into=WORKSPACE) is None
    helper_gives("me", "FAKE-renewed")
    held.updated_at = "two"
    assert user.offer(into=WORKSPACE) is None


def test_a_tokens_expiry_is_shown(user, tmp_path, monkeypatch, capsys):
    # Git before 2.41 drops the line, so this wrapper adds it as a newer one would.
    wrapper = tmp_path / "bin/git"
    wrapper.parent.mkdir()
    wrapper.write_text(
        f'#!/bin/sh\n{shutil.which("git")} "$@" || exit\n'
        'case "$*" in *" fill") echo password_expiry_utc=4086590400; esac\n'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}:{os.environ['PATH']}")
    user.client.set_secret = lambda *_, **__: None
    git_tokens.GitToken("git.test", user.offer(yes=True)).forward(user.client, WORKSPACE.id)
    assert "It expires at 2099-07-0" in capsys.readouterr().err


@pytest.mark.parametrize("typed", ["git status", "ls", "exit", "./run-tests.sh", "realpath", "a|b"])
def test_a_command_typed_ahead_is_not_taken_for_a_token(user, typed, capsys):
    assert user.offer(typed, address="https://other.test/r") is None
    assert "not forwarded" in capsys.readouterr().err
    assert user.offer(LONG, address="https://other.test/r") == Login("oauth2", LONG)


def test_git_prompts_for_nothing_and_a_stuck_helper_is_given_up(user, monkeypatch):
    askpass = user.project / "askpass"
    askpass.write_text("#!/bin/sh\necho typed\n")
    askpass.chmod(0o755)
    monkeypatch.setenv("SSH_ASKPASS", str(askpass))
    git(user.project, "config", "core.askPass", askpass)
    assert user.offer(address="https://other.test/r", yes=True) is None
    git(user.project, "config", "credential.helper", "!sleep 600 #")
    monkeypatch.setattr(git_logins, "_HELPER_SECONDS", 0.1)
    assert user.offer(address="https://other.test/r", yes=True) is None


@pytest.mark.parametrize(
    ("address", "host", "login"),
    [
        ("org-1@Git.Test:a/b", "git.test", None),
        ("ssh://git@git.test:2222/a", "git.test", None),
        ("https://git.test:443/a", "git.test", None),
        ("https://alice@git.test:8443/a", "git.test:8443", None),
        ("https://me:p%40ss@git.test/a", "git.test", Login("me", "p@ss")),
        ("https://ghp_FAKE@git.test/a", "git.test", Login("oauth2", "ghp_FAKE")),
        ("https://FAKE:x-oauth-basic@git.test/a", "git.test", Login("oauth2", "FAKE")),
        (f"https://{LONG}:x@git.test/a", "git.test", Login("oauth2", LONG)),
        ("https://me:FA/KE@git.test/a", "git.test", None),
    ],
)
def test_the_host_and_login_of_an_address(address, host, login):
    remote = parse_remote(address)
    assert (remote.host, remote.embedded) == (host, login)


@pytest.mark.parametrize(
    "address", ["../r", "file:///r", "http://git.test/r", "ext::x y", "https://a.test/\nhost=b"]
)
def test_an_address_without_tls_gets_no_offer(user, address):
    assert user.offer(address=address, yes=True) is None


@given(st.sampled_from(["", "https://", "ssh://", "git@"]), st.text("ab.:@/[]?#%1", max_size=20))
def test_any_address_gives_a_plain_host_or_nothing(start, rest):
    remote = parse_remote(start + rest)
    assert remote is None or not set(remote.host) & set("@/?#%[")


def test_the_offer_is_for_where_a_push_would_go(user, tmp_path):
    assert push_address(tmp_path) is push_address(user.project) is None
    for key, value in [
        ("remote.Up.url", "up:r"),
        ("remote.origin.url", "origin:r"),
        ("remote.origin.pushurl", "push:r"),
    ]:
        git(user.project, "config", key, value)
        assert push_address(user.project) == value
    git(user.project, "config", "branch.main.remote", "Up")
    assert push_address(user.project) == "up:r"


def test_a_token_in_a_clones_address_goes_as_a_secret_or_not_at_all():
    address, token = "https://me:FAKE@git.test/r", git_tokens.GitToken("git.test", STORED)
    assert git_tokens.address_to_clone(address, token) == "https://git.test/r"
    assert git_tokens.address_to_clone("https://me@git.test/r", None) == "https://git.test/r"
    assert git_tokens.address_to_clone(ADDRESS, None) == ADDRESS
    for refused in (address, "https://git.test/r?token=FAKE", "http://me:FAKE@git.test/r"):
        with pytest.raises(UsageError, match="holds credentials"):
            git_tokens.address_to_clone(refused, None)


@pytest.mark.parametrize("content", ["{", "[]", json.dumps({"format": 2, "answers": {"k": True}})])
def test_a_damaged_file_of_answers_is_named_and_is_no_yes(user, tmp_path, content):
    (tmp_path / "consent.json").write_text(content)
    with pytest.raises(UsageError, match=r"consent\.json"):
        answers.remembered("k")
