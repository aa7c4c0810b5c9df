"""One rule keeps credentials home, whichever way the files travel."""

import os
import sys

import pytest

from onggi.credentials import scan_cache, secret_files
from onggi.credentials.held_back import notice
from onggi.errors import UsageError
from tests.support.credentials import credential_files, ordinary_files, private_key, token
from tests.support.pulling import pull, sync_tree
from tests.support.repositories import write_files
from tests.support.trees import ends_fixture, snapshot  # noqa: F401


@pytest.fixture(autouse=True)
def _python(monkeypatch):
    monkeypatch.setattr("onggi.connection.helper.SANDBOX_PYTHON", sys.executable)


def by_teleport(ends, **options):
    return ends.teleport(**options).reasons


def by_sync(ends, **options):
    return sync_tree(ends, up=True, **options).held_back


either_way = pytest.mark.parametrize("send", [by_teleport, by_sync])


def leaked(ends, value):
    """Whether any file or git object in the sandbox has it."""
    objects = ends.there("git cat-file --batch-all-objects --batch 2>/dev/null || true")
    files = filter(None, snapshot(ends.sandbox).values())
    return value in objects or any(value in os.fsdecode(each) for each in files)


@either_way
@pytest.mark.parametrize("setup", ["true", "git add .", "git add -N .", "rm -rf .git"])
def test_credentials_stay_and_are_named_and_their_lookalikes_go(ends, send, setup):
    secret, ordinary = credential_files(), ordinary_files()
    write_files(ends.local, secret | ordinary)
    ends.here(setup)
    held = send(ends)
    assert held.keys() == secret.keys()
    assert all(f"\n  {path}" in notice(held)[0] for path in secret)
    assert [path for path in secret | ordinary if (ends.remote / path).exists()] == list(ordinary)
    assert not leaked(ends, secret["api-token"].strip())
    assert "id_rsa" not in ends.there("git ls-files 2>/dev/null || true").split()


@either_way
def test_include_sends_a_credential_only_when_it_names_the_file(ends, send):
    write_files(ends.local, {"ci/a.txt": token(), "ci/b.txt": token(), ".env-prod": "A=1"})
    assert list(send(ends, includes=["ci/", "a.txt", ".env-prod"])) == ["ci/b.txt"]
    assert ends.there("ls .env-prod ci/*").split() == [".env-prod", "ci/a.txt"]


@pytest.mark.parametrize("flag", ["--skip-worktree", "--assume-unchanged"])
def test_an_edit_that_git_overlooks_stays_and_the_committed_content_goes(ends, flag):
    ends.here(f"git update-index {flag} a.txt b.txt; echo tulip > a.txt")
    assert ends.teleport(allow_dirty=False).held_back == ["a.txt"]
    assert list(by_sync(ends)) == ["a.txt"]
    assert ends.there("cat a.txt") == "a\n"
    assert not leaked(ends, "tulip")
    ends.assert_same()
    pull(ends)
    assert ends.here("cat a.txt") == "tulip\n"
    assert by_teleport(ends, includes=["a.txt"]) == {}
    assert ends.there("cat a.txt") == "tulip\n"


@pytest.mark.parametrize(
    ("then", "there"),
    [("true", ""), ("git add a.txt", ""), ("git add a.txt; echo b > a.txt", " M a.txt\n")],
)
def test_a_key_in_an_uncommitted_edit_stays(ends, then, there):
    key = token()
    ends.here(f"echo {key} >> a.txt; {then}")
    before = ends.here("git diff; git diff --cached")
    assert by_teleport(ends)["a.txt"].startswith("a token")
    assert ends.there("git status --porcelain") == there
    by_sync(ends)
    assert not leaked(ends, key)
    pull(ends)
    assert ends.here("git diff; git diff --cached") == before


def test_a_key_on_the_stashs_side_of_a_conflict_stays(ends):
    key = token()
    ends.here(f"""echo {key} > a.txt; echo plain > b.txt; git stash -q
        echo new | tee a.txt > b.txt; git commit -qam New; git stash pop || true""")
    before = ends.here("git ls-files -s; cat a.txt")
    assert ends.teleport().held_back == ["a.txt"]
    assert not leaked(ends, key)
    assert ends.there("git status --porcelain") == "UU b.txt\n"
    pull(ends)
    assert ends.here("git ls-files -s; cat a.txt") == before


@pytest.mark.parametrize("command", ["rebase", "merge"])
def test_an_autostash_with_a_key_goes_only_on_request(ends, command):
    key = token()
    ends.here(f"""git checkout -qb side; echo side > b.txt; git commit -qam Side
        git checkout -q -; echo ours > b.txt; git commit -qam Ours
        echo {key} >> a.txt; git {command} --autostash side || true""")
    with pytest.raises(UsageError, match=r"stashed edits.*\n  a.txt \(a token\)"):
        ends.teleport()
    ends.teleport(includes=["a.txt"])
    assert key in ends.there(f"git {command} --abort; cat a.txt")


def test_holding_an_edit_back_undoes_no_earlier_one_and_a_pull_merges_round_it(ends):
    key = token()
    ends.here("seq 9 > a.txt; git commit -qam Count; sed -i s/5/five/ a.txt")
    ends.teleport()
    ends.here(f"echo {key} >> a.txt")
    ends.teleport()
    ends.there("grep five a.txt; sed -i s/^1/one/ a.txt")
    pull(ends)
    assert ends.here("sed -n '1p;5p;10p' a.txt").split() == ["one", "five", key]

    ends.here("git checkout a.txt; echo 10 >> a.txt; git commit -qam More")
    ends.here(f"echo {key} >> a.txt")
    ends.teleport()
    assert ends.there("cat a.txt") == ends.here("seq 10")


@either_way
def test_what_is_committed_already_is_no_news(ends, send):
    write_files(ends.local, {name: token() + "\n" for name in ("one", "two", "id_rsa", ".env")})
    ends.here("""git add .; git commit -qm Fixtures
        echo edit | tee -a one two >> .env; mv two moved; git mv id_rsa src""")
    assert send(ends) == {}
    ends.there("ls one moved src/id_rsa .env")


def test_the_plain_text_of_an_encrypted_file_stays(ends):
    key = token()
    ends.here(f"""git config filter.crypt.clean base64; git config filter.crypt.smudge 'base64 -d'
        echo 'vault filter=crypt' > .gitattributes; echo {key} > vault
        git add .; git commit -qm Vault""")
    assert ends.teleport(allow_dirty=False).held_back == ["vault"]
    assert ends.there("cat vault") == ends.here("git show HEAD:vault")
    assert list(by_sync(ends)) == ["vault"]
    assert not leaked(ends, key)


@either_way
def test_a_gitignore_counts_outside_git_even_after_a_sandbox_drops_it(ends, send):
    ends.here("""rm -rf .git; printf 'data/\\n*.db\\n' > .gitignore
        echo '!kept.db' > src/.gitignore
        echo '*' > ~/.gitignore; mkdir data; touch data/x own.db src/own.db src/kept.db""")
    send(ends)
    assert ends.there("find . -name '*.db' -o -name x") == "./src/kept.db\n"
    ends.there("echo > .gitignore")
    sync_tree(ends, up=False)
    send(ends)
    assert ends.there("find . -name '*.db' -o -name x") == "./src/kept.db\n"


@either_way
def test_the_config_folder_goes_without_any_agents_keys(ends, send):
    ends.local = ends.home / ".config"
    own = ["kimchi/config.json", "kimchi/harness/auth.json", "opencode/opencode.json", "s/login"]
    write_files(ends.local, dict.fromkeys([*own, "opencode/AGENTS.md"], "{}"))
    (ends.home / "onggi").mkdir(exist_ok=True)
    (ends.home / "onggi/config.toml").write_text(
        '[agents.s]\ncommand = ["s"]\nconversations = "~/.s/{cwd}/{id}.jsonl"\n'
        'resume = ["{id}"]\nsecret_files = ["s/login"]\n'
    )
    assert sorted(send(ends)) == own
    assert ends.there("find . -type f") == "./opencode/AGENTS.md\n"


def test_a_sync_neither_deletes_a_credential_nor_overwrites_ours(ends):
    ends.teleport()
    ends.here("echo ours | tee .env-prod > prod.env")
    ends.there("echo theirs | tee .env-prod > .netrc")
    assert sync_tree(ends, up=True, delete=True).deleted == []
    assert sync_tree(ends, up=False, delete=True).skipped.keys() == {".env-prod", "prod.env"}
    assert ends.here("cat .env-prod prod.env") == "ours\nours\n"


def test_include_brings_down_what_is_left_out_and_deletes_none_of_it(ends):
    ends.teleport()
    ends.here("touch old.log")
    ends.there("mkdir build; touch new.log build/a.bin build/b.map")
    summary = sync_tree(ends, up=False, delete=True, includes=["*.log", "*.bin"])
    assert (summary.created, summary.deleted) == (["build/a.bin", "new.log"], [])
    assert "build/b.map" in summary.left_out


def test_a_crowd_of_held_back_files_is_named_by_its_folder(ends):
    write_files(ends.local, {f".env/lib/{n}.py": "" for n in range(200)} | {"id_rsa": ""})
    assert ".env/… (200 files)\n  id_rsa\n" in notice(ends.survey().reasons)[0]


def test_a_sandboxs_version_of_an_included_file_is_as_private_and_as_ignored(ends):
    ends.here("""echo .env > .gitignore; git add .; git commit -qm Ignore
        echo A=1 > .env; chmod 600 .env""")
    ends.teleport(includes=[".env"])
    for value in "23":
        ends.there(f"echo A={value} > .env")
        pull(ends)
    assert ends.here("stat -c %a .env.*from-sandbox; cat .env") == "600\n600\nA=1\n"
    assert ends.here("git add -A; git status --porcelain") == ""
    ends.teleport()
    ends.assert_same()


def test_a_large_trees_files_are_read_again_only_once_they_change(ends, monkeypatch):
    monkeypatch.setattr(scan_cache, "is_settled", lambda *_: True)
    write_files(ends.local, {f"notes/{n}": "plain" for n in range(200)} | {"key": token()})
    assert ends.survey().held_back == ["key"]
    read, secrets_in = [], secret_files.secrets_in
    monkeypatch.setattr(secret_files, "secrets_in", lambda *a: read.append(a) or secrets_in(*a))
    write_files(ends.local, {"notes/7": token()})
    assert ends.survey().held_back == ["key", "notes/7"]
    assert len(read) == 2


def test_a_file_that_went_before_it_held_a_key_comes_home_beside_it(ends):
    key = token()
    ends.here("seq 9 > notes")
    ends.teleport()
    ends.here(f"echo {key} >> notes")
    assert ends.teleport().held_back == ["notes"]
    ends.there("sed -i s/^1/one/ notes")
    assert list(pull(ends).saved_beside) == ["notes.from-sandbox"]
    assert ends.here("head -1 notes.from-sandbox; tail -1 notes").split() == ["one", key]
    ends.teleport()
    assert not leaked(ends, key)


@either_way
def test_ansibles_vault_password_stays_in_its_usual_spellings(ends, send):
    names = ".vault_pass .vault-pass .vault_pass.txt .vault_password vault-password.txt .vaultpass"
    secret = [*names.split(), "ci/.ansible_vault_pass", ".vault_pass_prod", "vault_password_file"]
    ordinary = ["vault_pass.py", "vault.yml", ".vault_pass.example", "vault-password/main.tf"]
    write_files(ends.local, dict.fromkeys(secret + ordinary, "tulip\n"))
    assert sorted(send(ends)) == sorted(secret)
    assert all((ends.remote / each).exists() for each in ordinary)


def hold_back_by_content(ends):
    """Gives the files, of each kind that the rule knows."""
    ends.here("git update-index --skip-worktree b.txt")
    held = {
        "lib/server": private_key(),
        "lib/local.cfg": "password = tulip4you2\n",
        "staged.txt": token(),
        "a.txt": f"a\n{token()}\n",
        "b.txt": "mine\n",
    }
    write_files(ends.local, held)
    ends.here("git add staged.txt")
    return held


@pytest.mark.parametrize(
    "there",
    ["rm -f a.txt b.txt", "mkdir -p lib; echo theirs | tee lib/server a.txt b.txt staged.txt"],
)
def test_sync_down_neither_deletes_nor_replaces_what_is_held_back(ends, there):
    held = hold_back_by_content(ends)
    assert by_sync(ends).keys() == held.keys()
    ends.there(f"{there}; echo new > new.md")
    ends.here("echo stray > lib/stray")
    summary = sync_tree(ends, up=False, delete=True)
    assert {path: (ends.local / path).read_text() for path in held} == held
    assert summary.skipped.keys() == held.keys()
    assert (summary.created, summary.deleted) == (["new.md"], ["lib/stray"])


def test_include_lets_sync_down_replace_a_held_back_file_but_not_delete_one(ends):
    held = hold_back_by_content(ends)
    by_sync(ends)
    ends.there("echo theirs > lib/server")
    sync_tree(ends, up=False, delete=True, includes=["server", "local.cfg"])
    assert ends.here("cat lib/server lib/local.cfg") == "theirs\n" + held["lib/local.cfg"]


@pytest.mark.parametrize("includes", [[], ["server", "local.cfg"]])
@pytest.mark.parametrize("there", ["rm -rf lib", "mkdir -p lib; echo theirs | tee lib/server"])
def test_pull_neither_deletes_nor_replaces_what_is_held_back(ends, there, includes):
    held = hold_back_by_content(ends)
    ends.teleport(includes=includes)
    ends.there(there)
    pull(ends)
    assert {path: (ends.local / path).read_text() for path in held} == held
