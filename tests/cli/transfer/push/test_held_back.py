"""What stays behind, what `--include` sends, and what goes although it is ignored."""

import pytest

from tests.support.repositories import write_files
from tests.support.trees import ends_fixture, snapshot  # noqa: F401

CREDENTIALS = [
    *(".claude/.credentials.json", ".codex/auth.json", ".kajicode/credentials.enc"),
    *(".kimchi/config.json", ".pi/agent/auth.json", "agent/auth.json", "src/.pi/auth.json"),
]


def test_included_files_go_once_and_are_then_left_alone(ends, capsys):
    ends.here("""echo data > .gitignore; git add .; git commit -qm ignore; git init -q data/deep
        echo 1 | tee .env .env.local data/deep/x > data/.env""")
    found = ends.teleport(allow_dirty=False, includes=["/.env", "data/", "typo"])
    assert found.held_back == [".env.local", "data/.env"]
    assert "no ignored or held-back file:\n  typo\n" in capsys.readouterr().err
    assert ends.there("find .env* data -type f").split() == [".env", "data/deep/x"]

    ends.here("echo 2 > .env; rm -rf data")
    for _ in range(2):
        ends.teleport()
        assert ends.there("cat .env data/deep/x") == "1\n1\n"
    ends.teleport(includes=[".env"])
    assert ends.there("cat .env") == "2\n"
    ends.there("rm -rf ./* .[a-z]*")
    ends.teleport()
    assert not (ends.remote / ".env").exists()
    ends.teleport(includes=[".env"])
    assert ends.there("cat .env") == "2\n"


def test_a_file_that_becomes_ignored_is_not_deleted_there(ends):
    ends.here("touch notes")
    ends.teleport()
    ends.here("echo notes > .gitignore")
    ends.teleport()
    assert (ends.remote / "notes").exists()


def test_nothing_includes_onggis_own_state(ends, monkeypatch):
    monkeypatch.setenv("ONGGI_HOME", str(ends.local / "state"))
    ends.here("mkdir state; touch state/controller.key .env")
    assert ends.survey(includes=["*"]).included == [".env"]


@pytest.mark.parametrize(
    "setup", ["true", "echo .kimchi > .gitignore", "echo '.kimchi/*' > .gitignore", "rm -rf .git"]
)
def test_ferments_travel_and_agents_credentials_do_not(ends, setup, monkeypatch):
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(ends.local / "agent"))
    ferments = {".kimchi/ferments/one.json": "1", "src/.kimchi/ferments/two/plan.md": "2"}
    write_files(ends.local, ferments | dict.fromkeys(CREDENTIALS, "FAKE"))
    ends.here(setup)
    held_back = ends.teleport().held_back
    assert all(path.startswith(tuple(held_back)) for path in CREDENTIALS)
    assert ends.there(f"cat {' '.join(ferments)}") == "12"
    assert b"FAKE" not in snapshot(ends.sandbox).values()


@pytest.mark.parametrize(
    ("variable", "folder", "files"),
    [
        ("CLAUDE_CONFIG_DIR", ".", [".credentials.json"]),
        ("PI_CODING_AGENT_DIR", ".", ["auth.json", "models.json"]),
        ("XDG_CONFIG_HOME", "con[f]ig", ["kajicode/config.json", "kajicode/credentials.enc"]),
        ("XDG_DATA_HOME", "share", ["opencode/auth.json"]),
    ],
)
def test_the_users_logins_stay_when_the_tree_holds_an_agents_folder(
    ends, monkeypatch, variable, folder, files
):
    monkeypatch.setenv(variable, str(ends.local / folder))
    write_files(ends.local / folder, dict.fromkeys(files, "FAKE") | {"notes.md": "goes"})
    assert len(ends.teleport().held_back) == len(files)
    assert (ends.remote / folder / "notes.md").exists()
    assert b"FAKE" not in snapshot(ends.sandbox).values()
