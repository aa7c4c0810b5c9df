"""A run's patch applies under whatever git converts, and what it cannot hold is named."""

import json
import shutil

import pytest

from onggi_worker.runs.changes import Changes
from tests.worker.runs.test_changes import contents, sh

COMMIT = "git add -A; git commit -qm x"
SUBMODULE = f"""
git init -q ../library; (cd ../library; echo 1 > file; {COMMIT}; echo 2 > file; {COMMIT})
git submodule -q add "$PWD/../library" library; git -C library checkout -q HEAD~; {COMMIT}
"""
LFS = f"""git lfs install --local; git lfs track '*.bin'
printf '\\0one' > a.bin; echo text > b.bin; printf '\\0gone' > c.bin; : > d.bin; {COMMIT}"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".gitconfig").write_text(
        "[user]\nname = A\nemail = a@example.test\n[init]\ndefaultBranch = main\n"
        '[protocol "file"]\nallow = always\n'
    )


def play(tmp_path, before, during, init="git init -q", at_home_only=""):
    """Gives the project after a run, a copy from before it, and what its patch lacks."""
    project, run = tmp_path / "project", tmp_path / "run"
    project.mkdir()
    run.mkdir()
    sh(project, f"{init}\necho a > a\n{before}")
    copy = shutil.copytree(project, tmp_path / "copy", symlinks=True)
    sh(project, at_home_only)
    (changes := Changes(run)).begin(project)
    start = changes.fingerprint()
    assert changes.fingerprint() == start
    sh(project, during)
    assert changes.fingerprint() != start
    with (tmp_path / "patch").open("wb") as file:
        return project, copy, changes.write_patch(file)


def under(attributes, script):
    return f"echo '{attributes}' > .gitattributes; {script}"


UTF16 = "printf 'é\\n%s\\n' {} | iconv -f UTF-8 -t UTF-16LE > f"
CASES = {
    "unknown encoding": (
        under("f working-tree-encoding=iso-8859", r"printf '\351\n' > f"),
        r"printf '\350\n' >> f; echo b > a",
    ),
    "wrong encoding": (
        under("f working-tree-encoding=UTF-16", r"printf '\351\n' > f"),
        "echo bb >> f",
    ),
    "encoding": (under("f working-tree-encoding=UTF-16LE", UTF16.format(1)), UTF16.format(2)),
    "encoding and CRLF": (
        under("f working-tree-encoding=windows-1251 text eol=crlf", r"printf '\351\r\n' > f"),
        r"printf '\350\r\n' >> f",
    ),
    "eol": (
        under("[fg] text=auto eol=crlf", r"printf 'a\r\n' > f; printf '\0\r\n' > g"),
        r"printf 'b\r\n' | tee -a f >> g",
    ),
    "CRLF under text=auto": (
        rf"printf 'a\r\n' > f; {COMMIT};" + under("* text=auto", COMMIT),
        r"printf 'b\r\n' >> f",
    ),
    "autocrlf": (
        rf"git config core.autocrlf true; printf 'a\r\n' > f; {COMMIT}",
        r"printf 'b\r\n' >> f",
    ),
    "not to be diffed": (under("f -diff text", r"printf 'a\r\n' > f"), r"printf 'b\r\n' >> f"),
    "LFS": (LFS, r"printf '\0two' | tee a.bin d.bin > new.bin; echo more >> b.bin; rm c.bin"),
    "LFS, committed": (LFS, rf"printf '\0two' > a.bin; {COMMIT}"),
    "LFS, newly tracked": (
        rf"git lfs install --local; printf '\0' > a.bin; {COMMIT}",
        rf"git lfs track '*.bin'; printf '\0two' | tee a.bin > b.bin; {COMMIT}",
    ),
    "all else ignored": (
        f"{LFS}; printf '*\\n!a*\\n' > .gitignore",
        r"printf '\0two' > a.bin",
    ),
    "filter with no driver": (under("f filter=none", f"echo a > f; {COMMIT}"), "echo b > f"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_patch_applies_whatever_git_converts(tmp_path, case):
    project, copy, lacks = play(tmp_path, *CASES[case])
    sh(copy, "git apply --whitespace=nowarn ../patch")
    assert (contents(copy), lacks) == (contents(project), [])


@pytest.mark.parametrize("init", ["", "git init -q --object-format=sha256"])
def test_the_patch_applies_with_no_repository_or_with_longer_ids(tmp_path, init):
    before = under("f working-tree-encoding=UTF-16LE", UTF16.format(1)) + r"; printf '\0' > g"
    project, copy, _ = play(tmp_path, before, UTF16.format(2) + "; echo >> g", init)
    sh(copy, "git apply ../patch")
    assert contents(copy) == contents(project)


def test_an_expanded_keyword_does_not_stop_the_patch(tmp_path):
    before = under("f ident", f"echo '$Id$' > f; {COMMIT}; rm f; git checkout f")
    _, copy, _ = play(tmp_path, before, "echo b >> f")
    sh(copy, r"git apply ../patch; grep -q '^\$Id: ' f; grep -qx b f")


def test_a_file_under_a_filter_that_only_home_has_is_left_out_and_named(tmp_path):
    driver = "for way in clean smudge; do git config filter.rot.$way 'tr a-z n-za-m'; done"
    before = under("*.key filter=rot", f"{driver}; echo secret > a.key; {COMMIT}")
    during = "echo changed > a.key; echo new > b.key; echo b > a"
    _, copy, lacks = play(
        tmp_path, before, during, at_home_only="git config --remove-section filter.rot"
    )
    sh(copy, "git apply ../patch; grep -qx b a; grep -qx secret a.key")
    assert lacks == ["the filtered file a.key", "the filtered file b.key"]


@pytest.mark.parametrize(
    ("during", "lacking"),
    [
        ("git -C library checkout -q main", []),
        (f"git -C library checkout -q main; {COMMIT}", []),
        ("git update-index --cacheinfo 160000,$(git -C library rev-parse main),library", []),
        (
            f"cd library; echo 3 > file; {COMMIT}; echo 4 > file",
            ["1 commit on a detached HEAD in library", "the uncommitted changes in library"],
        ),
        ('git submodule -q add "$PWD/../library" second', []),
        ("git rm -q library", []),
    ],
    ids=["moved", "committed", "staged alone", "own commit", "added", "removed"],
)
def test_a_submodule_that_moved_is_a_commit_in_the_patch(tmp_path, during, lacking):
    project, copy, lacks = play(tmp_path, SUBMODULE, f"echo b > a; {during}")
    assert lacks == lacking
    assert "/file" not in (tmp_path / "patch").read_text()
    stage = "git add a" if "update-index" in during else "git add -A"
    sh(project, f"{stage}; git write-tree > ../tree")
    sh(copy, "git apply --check ../patch; git update-index -q --refresh")
    sh(copy, "git apply --index ../patch; test $(git write-tree) = $(cat ../tree)")


def test_checking_out_a_submodule_changes_nothing(tmp_path):
    _, _, lacks = play(
        tmp_path, f"{SUBMODULE} git submodule -q deinit -f .", "git submodule update --init"
    )
    assert ((tmp_path / "patch").read_text(), lacks) == ("", [])


SIDE = f"git checkout -qb side; echo b > b; {COMMIT}"


@pytest.mark.parametrize(
    ("during", "lacking"),
    [
        (f"echo b > b; {COMMIT}; git commit -q --amend -m y; git tag -am v v1", None),
        ("git branch idle; git worktree add -q inside", None),
        (f"{SIDE}; git checkout -q main; git merge -q side", None),
        (f"{SIDE}; git push -q origin side; git checkout -q main", None),
        ("echo b > a; git stash -q; git stash pop -q", None),
        (f"{SIDE}; git checkout -q main", "1 commit on side"),
        (SIDE, "1 commit on side"),
        (f"{SIDE}; git tag -am v v1; git checkout -q main; git branch -qD side", "refs/tags/v1"),
        ("echo b > a; git stash -q -m half", "On main: half"),
        (f"git checkout -q --detach; echo b > b; {COMMIT}; git checkout -q main", "detached HEAD"),
        ("echo b > a; git rebase --autostash --root -x false || true", "unfinished rebase"),
        ("git worktree add -q inside; echo b > inside/b", "the edits in the worktree /"),
        (f"git worktree add -q --detach ../out; cd ../out; touch b; {COMMIT}", "on the worktree /"),
    ],
)
def test_work_that_no_patch_can_hold_is_named(tmp_path, during, lacking):
    before = f"""{COMMIT}; git init -q --bare ../origin; git remote add origin ../origin
        git checkout -qb old; touch old; {COMMIT}; git checkout -q main; echo c > a; git stash -q"""
    _, _, lacks = play(tmp_path, before, during)
    assert [lacking in each for each in lacks] == ([True] if lacking else [])
    assert "inside" not in (tmp_path / "patch").read_text()


def test_a_run_that_began_under_the_first_format_still_gives_its_patch(tmp_path):
    play(tmp_path, SUBMODULE, "echo b > a")
    base = json.loads((record := tmp_path / "run/base.json").read_text())
    record.write_text(json.dumps({key: base[key] for key in ("root", "tree", "unreadable")}))
    with (tmp_path / "again").open("wb") as file:
        assert Changes(tmp_path / "run").write_patch(file) == []
    assert (tmp_path / "again").read_bytes() == (tmp_path / "patch").read_bytes()
