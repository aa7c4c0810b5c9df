import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onggi.errors import OnggiError, UsageError
from onggi.git.queries import author, repository_root
from onggi.transfer.push.survey import survey
from onggi_common.trees.config import without_credentials
from tests.support.trees import ends_fixture  # noqa: F401


def test_a_dirty_tree_is_refused_with_its_paths(ends):
    ends.here("echo x >> a.txt; rm b.txt; touch new.txt $'bell\\a'")
    with pytest.raises(UsageError, match="--allow-dirty") as refusal:
        ends.survey(allow_dirty=False)
    for name in ("a.txt", "b.txt", "new.txt", "bell\\x07"):
        assert f"  {name}\n" in str(refusal.value)


def test_a_moved_submodule_pointer_is_dirty(ends):
    ends.here("""git init -q lib; git -C lib commit -q --allow-empty -m one
        git add lib; git commit -qm lib; touch lib/.env""")
    assert ends.survey(allow_dirty=False).held_back == ["lib/.env"]
    ends.here("git -C lib commit -q --allow-empty -m two")
    with pytest.raises(UsageError, match="  lib\n"):
        ends.survey(allow_dirty=False)


def test_env_files_are_held_back_and_are_not_dirt(ends):
    ends.here("""echo .env > .gitignore; touch .env.example; git add .; git commit -qm env
        mkdir .envs; touch .env .env.local src/.envrc .envs/production""")
    found = ends.survey(allow_dirty=False)
    assert found.held_back == [".env", ".env.local", ".envs/production", "src/.envrc"]
    assert [path for path in found.files if "env" in path] == [".env.example"]


def test_onggis_own_state_is_held_back(ends, monkeypatch):
    monkeypatch.setenv("ONGGI_HOME", str(ends.local / "state"))
    ends.here("mkdir state; touch state/controller.key")
    assert ends.survey(allow_dirty=False).held_back == ["state/controller.key"]


def test_only_what_would_be_sent_counts_towards_the_limit(ends):
    ends.here("echo build > .git/info/exclude; mkdir build; truncate -s 6G build/huge")
    assert "build/huge" not in ends.survey().files
    ends.here("mv build/huge src/")
    with pytest.raises(UsageError, match=r"(?s)6\.4 GB.* MB  src/huge\n.*--force"):
        ends.survey()
    assert "src/huge" in ends.survey(force=True).files


def test_reachable_history_counts_towards_the_limit(ends, monkeypatch):
    monkeypatch.setattr("onggi.transfer.push.survey.SIZE_LIMIT", 500_000)
    ends.here("head -c 900000 /dev/urandom | git hash-object -w --stdin > .git/loose")
    ends.survey()
    ends.here("git tag kept $(cat .git/loose)")
    with pytest.raises(UsageError, match=r"0\.9 MB  \.git \(history\)"):
        ends.survey()


def test_a_subdirectory_surveys_the_whole_repository(ends):
    found = survey(ends.local / "src", allow_dirty=False, force=False)
    assert (found.root, found.subdirectory) == (ends.local, "src")
    assert "a.txt" in found.files
    assert ends.survey().subdirectory == ""


def test_the_home_directory_is_refused(ends):
    for directory in (ends.home, ends.home.parent, ends.home / "/"):
        with pytest.raises(UsageError, match="whole home directory"):
            survey(directory, allow_dirty=True, force=True)
    ends.here("git init -q ..; mkdir ../notes")
    with pytest.raises(UsageError, match="whole home directory"):
        survey(ends.home / "notes", allow_dirty=True, force=True)


def test_a_git_failure_is_not_taken_for_a_plain_directory(ends, monkeypatch):
    assert repository_root(ends.home) is None
    with monkeypatch.context() as patch:
        patch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
        with pytest.raises(OnggiError, match="dubious ownership"):
            ends.survey()
    ends.here("echo rubbish > .git/HEAD")
    with pytest.raises(OnggiError, match="not a git repository"):
        ends.survey()


def test_a_hooks_environment_does_not_redirect_git(ends, monkeypatch):
    monkeypatch.setenv("GIT_INDEX_FILE", os.devnull)
    assert len(ends.survey(allow_dirty=False).files) == 3


def test_author(ends):
    ends.here("git config user.name 'Kim Ü'")
    assert author(ends.local) == ("Kim Ü", None)


@pytest.mark.parametrize(
    ("address", "safe"),
    [
        ("https://u:FAKE@git.test/r", "https://git.test/r"),
        ("https://FAKE@git.test:8443/r?token=FAKE#FAKE", "https://git.test:8443/r"),
        ("https://me@mail.test:FA/KE@git.test/r", "https://git.test/r"),
        ("https://git.test/@scope/r", "https://git.test/@scope/r"),
        ("ssh://git:FAKE@[::1]:22/r", "ssh://git@[::1]:22/r"),
        ("git@git.test:team/r.git", "git@git.test:team/r.git"),
        ("git:FAKE@git.test:r", "git@git.test:r"),
        ("hg::https://u:FAKE@git.test/r", "hg::https://git.test/r"),
        ("ext::sshpass -p FAKE ssh git.test", None),
        ("file:///srv/r", "file:///srv/r"),
        ("../r", "../r"),
        ("origin", "origin"),
    ],
)
def test_addresses_lose_their_credentials(address, safe):
    assert without_credentials(address) == safe


@given(st.text("ab1:/?#%[] \n", max_size=8))
def test_no_password_survives(tail):
    assert without_credentials(f"https://user:FAKE{tail}@git.test/r") == "https://git.test/r"
