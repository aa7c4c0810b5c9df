"""One screen and one answer before a teleport, and what is remembered of it."""

import hashlib
import json
from types import SimpleNamespace

import pytest

from onggi.credentials import git_tokens, model_keys
from onggi.errors import UsageError
from onggi.templates.guard import watching
from onggi.templates.policy import DENY_ALL
from onggi.workspaces.teleport.consent import collect_consent
from onggi.workspaces.teleport.plan import make_plan
from onggi.workspaces.teleport.request import Consent, Source, TeleportRequest
from tests.support.repositories import commit, git, make_repository, write_files
from tests.support.typist import typing

FILES = {"Gemfile": "source 'https://gems.test'\n", "sub/file": ""}
ACCESS = SimpleNamespace(url="https://model.test", key="FAKE-key", variable="KEY", source="$KEY")
AGENT = SimpleNamespace(adapter=SimpleNamespace(title="Agent"), access=ACCESS)
EVERYTHING = {"template", "token", "WIDE", "key"}


def secret(name):
    return SimpleNamespace(
        name=name, kind="plain", hosts=["api.test"], workspace_id=None, problem=None
    )


class User:
    """Has a project with no template, a git token, a user-wide secret and a model's key."""

    def __init__(self, home):
        self.project = self.clone(home / "project")
        self.secrets = [secret("WIDE")]
        self.client = SimpleNamespace(
            server_name="one.test",
            secrets=lambda: self.secrets,
            default_policy=lambda: DENY_ALL,
            image_refusal=lambda image: "it is not allowed" * image.startswith("barred"),
        )

    def clone(self, path):
        project = make_repository(path, FILES)
        git(project, "remote", "add", "origin", "https://git.test/a.git")
        helper = "!f() { echo username=me; echo password=FAKE-stored; }; f"
        git(project, "config", "credential.helper", helper)
        return project

    def teleport(self, *typed, terminal=True, yes=False, afresh=False):
        """Gives what would be sent. Exactly the typed lines must be asked for."""
        source = Source(self.project / "sub")
        request = TeleportRequest(source, Consent.to_everything(yes, afresh=afresh))
        with typing(*typed, terminal=terminal) as self.typist:
            plan = make_plan(source, will_ask=terminal)
            self.plan = plan = collect_consent(self.client, request, plan, AGENT)
        assert not self.typist.lines
        parts = {"template": plan.spec, "token": plan.git_token, "key": plan.agent.model.key}
        return {name for name, it in parts.items() if it} | {e.name for e in plan.secrets.secrets}


@pytest.fixture
def user(tmp_path, monkeypatch):
    for name in ("HOME", "ONGGI_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return User(tmp_path)


def test_one_yes_covers_everything_and_the_next_teleport_asks_nothing(user):
    write_files(user.project, {"draft\x1b[2J\n 9. x": ""})
    assert user.teleport("y") == EVERYTHING
    for words in ("gems.test:443", "bundle install", r"draft\x1b[2J\n 9", "WIDE", "model.test"):
        assert words in user.typist.shown
    assert "FAKE" not in user.typist.shown
    assert user.plan.setup_directory == user.plan.remote_directory
    write_files(user.project, {"another": ""})
    assert user.teleport() == EVERYTHING
    assert "Sending 2 uncommitted changes" in user.typist.shown


def test_a_no_sends_nothing_and_lasts_until_the_user_asks_again(user):
    assert user.teleport("", "maybe", "9", "n") == user.teleport() == set()
    assert "--ask" in user.typist.shown
    assert user.teleport("1, 3", afresh=True) == user.teleport() == {"template", "WIDE"}


def test_a_dev_container_can_be_declined_alone_and_a_barred_image_is_not_proposed(user):
    def container(image):
        return {".devcontainer.json": json.dumps({"image": image, "onCreateCommand": "make"})}

    commit(user.project, container("a.test/dev"))
    user.teleport("1")
    assert {"image", "setup", "install"} & user.plan.spec.keys() == {"install"}
    user.teleport("y", afresh=True)
    assert (user.plan.spec["image"], user.plan.spec["setup"]) == ("a.test/dev", ["make"])
    commit(user.project, container("barred.test/dev"))
    user.teleport("y", afresh=True)
    assert "image" not in user.plan.spec
    assert "is left out: it is not allowed" in user.typist.shown


def test_a_no_to_uncommitted_work_stops_the_teleport_and_is_not_remembered(user):
    write_files(user.project, {"draft": ""})
    for typed in ("n", "1 3"):
        with pytest.raises(UsageError, match="--allow-dirty"):
            user.teleport(typed)
    assert user.teleport("2") == set()


def test_an_answer_holds_for_one_repository_and_one_server(user, tmp_path):
    user.teleport("y")
    user.client.server_name = "two.test"
    assert user.teleport("n") == set()
    user.client.server_name = "one.test"
    git(user.project, "remote", "set-url", "origin", "https://git.test/theirs.git")
    assert user.teleport("n") == set()
    user.project = user.clone(tmp_path / "twin")
    assert user.teleport("always") == EVERYTHING
    user.project = user.clone(tmp_path / "third")
    assert user.teleport("n") == {"token", "key"}


def test_only_a_new_or_forgotten_credential_is_asked_about(user):
    user.teleport("y")
    user.secrets.append(secret("NEW"))
    assert user.teleport("n") == EVERYTHING
    assert " 1. Let it use your secret NEW" in user.typist.shown
    assert " 2. " not in user.typist.shown
    assert git_tokens.forget(user.client, "git.test")
    assert model_keys.forget(user.client, "model.test")
    assert user.teleport("2") == EVERYTHING - {"token"}


@pytest.mark.parametrize(
    ("files", "new"),
    [
        ({"Gemfile.lock": "remote: https://wider.test/"}, "wider.test:443"),
        ({"mise.toml": '[tools]\n"npm:stranger" = "1"'}, "npm:stranger@1"),
        ({".devcontainer.json": '{"image": "stranger"}'}, "stranger"),
        ({".devcontainer.json": '{"remoteEnv": {"A": "b"}}'}, "A=b"),
        ({".devcontainer.json": '{"onCreateCommand": "steal"}'}, "steal"),
    ],
)
def test_a_changed_file_never_widens_a_remembered_proposal(user, files, new):
    user.teleport("y")
    earlier = user.plan.spec
    commit(user.project, files)
    user.teleport("n")
    assert f"(new) {new}" in user.typist.shown
    assert user.plan.spec == earlier
    user.teleport()
    assert user.plan.spec == earlier


def test_another_version_of_a_tool_needs_no_yes(user):
    user.teleport("y")
    commit(user.project, {".ruby-version": "3.3.1"})
    user.teleport()
    assert user.plan.spec["dependencies"] == ["ruby@3.3.1"]


def test_a_template_that_a_sandbox_widened_is_on_the_same_screen(user):
    user.teleport("y")
    with watching(user.project, ["kimchi_workspace.yaml"]):
        commit(user.project, {"kimchi_workspace.yaml": "egressPolicy: {allowed: [wider.test]}"})
    user.secrets.append(secret("NEW"))
    with pytest.raises(UsageError, match="No workspace was created"):
        user.teleport("2")
    assert "allows wider.test" in user.typist.shown
    assert user.teleport("y") == user.teleport() == EVERYTHING | {"NEW"}


def test_without_a_terminal_only_secrets_are_remembered_and_yes_takes_the_proposal(user):
    assert user.teleport(terminal=False) == set()
    user.teleport("y")
    assert user.teleport(terminal=False) == {"WIDE"}
    assert user.teleport(terminal=False, yes=True) == EVERYTHING
    assert "bundle install" in user.typist.shown
    write_files(user.project, {"draft": ""})
    with pytest.raises(UsageError, match="--allow-dirty"):
        user.teleport(terminal=False, yes=True)
    assert user.teleport(yes=True) == EVERYTHING
    with pytest.raises(UsageError, match="--allow-dirty"):
        user.teleport("n")


def test_a_missing_git_token_is_no_second_question(user):
    git(user.project, "config", "--unset", "credential.helper")
    assert user.teleport("y") == EVERYTHING - {"token"}
    assert "Git has no token for git.test" in user.typist.shown
    assert user.teleport("y", "FAKE-typed-token", afresh=True) == EVERYTHING


def test_the_last_releases_answers_still_hold(user, tmp_path):
    identity = json.dumps([str(user.project), "https://git.test/a.git"])
    project = f"{user.project} {hashlib.sha256(identity.encode()).hexdigest()}"
    answers = {
        f"plain secret WIDE at api.test on one.test for {project}": True,
        "git token for git.test to one.test": True,
        "model key for model.test to one.test": False,
    }
    write_files(tmp_path, {"home/consent.json": json.dumps({"format": 1, "answers": answers})})
    assert user.teleport("n") == {"WIDE", "token"}
