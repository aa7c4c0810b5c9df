"""Particular merges: renames, stashes, settings, filters. test_oracle.py has random ones."""

import errno
import random
import shutil
import subprocess

import pytest

from onggi.errors import OnggiError
from onggi.transfer.pull.apply import tree_writer
from onggi.transfer.pull.merge.branches import is_ref_name
from tests.support.caseless import caseless
from tests.support.pulling import picture, pull, undo
from tests.support.trees import ends_fixture  # noqa: F401

COMMIT = "git add -A; git commit -qm Work"
STATUS = "git status --short"
SETTING = ".claude/commands/x.md"


def edit(line, text, name="a"):
    return f"sed -i '{line}s/.*/{text}/' {name}"


@pytest.fixture
def lines(ends):
    ends.here(f"seq 101 130 >a; mkdir lib; seq 201 230 >lib/x; seq 301 330 >lib/y; {COMMIT}")
    return ends


def settled(ends):
    report = pull(ends)
    assert (report.conflicts, report.refused) == ({}, {})
    assert pull(ends).to_text() == "Already up to date."
    return report


@pytest.mark.parametrize("renamer", ["here", "there"])
@pytest.mark.parametrize(
    ("rename", "save", "status"),
    [
        (f"git mv a b; {COMMIT}", COMMIT, ""),
        (f"git mv a b; {COMMIT}", "true", " M b\n"),
        (f"git mv a b; {COMMIT}", "git add a", "M  b\n"),
        ("git mv a b", COMMIT, "R  a -> b\n"),
        ("git mv a b", "true", "RM a -> b\n"),
        ("mv a b", "true", " D a\n?? b\n"),
    ],
)
def test_an_edit_follows_a_rename(lines, renamer, rename, save, status):
    lines.teleport()
    one, other = (lines.here, lines.there) if renamer == "here" else (lines.there, lines.here)
    one(f"{edit(2, 'renamer')}; {rename}".replace("git mv", "git add a; git mv"))
    other(f"{edit(29, 'editor')}; {save}")
    settled(lines)
    assert lines.here(f"sed -n '2p;29p' b; ls a || true; {STATUS}") == f"renamer\neditor\n{status}"


@pytest.mark.parametrize(("mine", "theirs"), [("mv new b", "true"), ("true", "mv new b")])
def test_a_file_that_went_untracked_stays_one_file_once_committed(ends, mine, theirs):
    ends.here("seq 101 130 >new")
    ends.teleport()
    ends.here(f"{edit(2, 'mine', 'new')}; {mine}")
    ends.there(f"{edit(29, 'theirs', 'new')}; {theirs}; {COMMIT}")
    settled(ends)
    assert ends.here("sed -n '2p;29p' b; ls new || true") == "mine\ntheirs\n"


def test_a_rename_inside_a_folder_that_has_moved_here_follows_it(lines):
    lines.teleport()
    lines.here("mv lib core")
    lines.there(f"mv a lib/a; {COMMIT}; mv lib/a lib/b")
    settled(lines)
    assert lines.here("echo */[abxy]") == "core/b core/x core/y\n"


def test_edits_keep_following_a_rename_in_a_plain_directory(lines):
    shutil.rmtree(lines.local / ".git")
    lines.teleport()
    lines.here("mv lib core")
    for turn in ("one", "two"):
        lines.there(f"{edit(2, turn, 'lib/x')}; echo {turn} >lib/{turn}")
        settled(lines)
        assert lines.here(f"sed -n 2p core/x; cat core/{turn}") == f"{turn}\n" * 2
    assert not (lines.local / "lib").exists()


def test_new_files_follow_a_moved_folder_but_ignored_and_held_back_ones_stay(lines):
    lines.here(f"echo '*.log' >.gitignore; {COMMIT}")
    lines.teleport()
    lines.here("echo mine | tee lib/new lib/.env lib/run.log; chmod 600 lib/new")
    lines.here("ssh-keygen -qt ed25519 -N '' -f lib/notes; rm lib/notes.pub")
    lines.there(f"git mv lib core; {COMMIT}")
    before = picture(lines)
    assert "lib/new -> core/new" in settled(lines).to_text()
    assert (
        lines.here("echo core/* lib/.env lib/*")
        == "core/new core/x core/y lib/.env lib/notes lib/run.log\n"
    )
    assert lines.here("stat -c %a core/new") == "600\n"
    undo(lines)
    assert picture(lines) == before


@pytest.mark.parametrize("target", [".env", "door/a", ".claude/a"])
def test_a_rename_to_where_no_file_may_go_keeps_the_edit_here(lines, target):
    lines.teleport()
    lines.here(f"{edit(2, 'mine')}; echo secret >.env; ln -s src door")
    lines.there(f"mkdir door .claude; mv a {target}")
    pull(lines)
    assert lines.here("sed -n 2p a; cat .env; ls src") == "mine\nsecret\nc.txt\n"
    assert not (lines.local / ".claude/a").exists()


@pytest.mark.parametrize(("mine", "left"), [("mv a c", "c"), ("rm a", "b")])
def test_renames_that_disagree_are_conflicts(lines, mine, left):
    lines.teleport()
    lines.here(mine)
    lines.there("mv a b")
    assert list(pull(lines).conflicts) == [left]
    assert lines.here(f"head -1 {left}") == "101\n"


@pytest.mark.parametrize("ending", ["\\n", "\\r\\n"])
@pytest.mark.parametrize("further", [False, True])
def test_work_that_is_stashed_here_and_committed_there_is_not_undone(ends, ending, further):
    ends.here(f"git config core.autocrlf {str('r' in ending).lower()}")
    ends.here(f"printf '%s{ending}' $(seq 101 130) >a; {COMMIT}")
    ends.here("sed -i s/102/dirty/ a; cp a new; rm b.txt")
    ends.teleport()
    ends.here("git stash -qu")
    ends.there(f"{COMMIT}; {'sed -i s/129/further/ a' if further else 'true'}")
    settled(ends)
    view = f"git rev-parse HEAD; cat a new; ls; {STATUS}"
    assert ends.here(view) == ends.there(view)


def test_work_that_is_committed_here_may_be_dropped_or_carried_on_there(lines):
    lines.here(f"{edit(2, 'dirty')}; {edit(2, 'dirty', 'lib/x')}")
    lines.teleport()
    lines.here(COMMIT)
    lines.there(f"git checkout -q a; {edit(2, 'further', 'lib/x')}")
    settled(lines)
    assert lines.here(f"{STATUS}; sed -sn 2p a lib/x") == " M lib/x\ndirty\nfurther\n"


def test_an_uncommitted_edit_conflicts_with_a_commit_of_the_same_line(lines):
    lines.teleport()
    lines.here(edit(2, "mine"))
    lines.there(f"{edit(2, 'theirs')}; {edit(20, 'also')}; {COMMIT}; {edit(20, 'again')}")
    assert list(pull(lines).conflicts) == ["a"]
    marked = "<<<<<<< here\nmine\n=======\ntheirs\n>>>>>>> sandbox\nagain\n"
    assert lines.here("grep -v ^1 a") == marked


def test_a_file_of_git_lfs_merges_as_its_content_and_not_its_pointer(ends):
    ends.here(f"git lfs install --local; git lfs track '*.bin'; echo first >a.bin; {COMMIT}")
    ends.here("echo dirty | tee a.bin new.bin")
    ends.teleport()
    ends.here(f"git stash -qu; echo mine >b.txt; {COMMIT}")
    ends.there(COMMIT)
    settled(ends)
    assert ends.here(f"cat a.bin new.bin; {STATUS}") == "dirty\n" * 2


def test_gits_own_ways_of_merging_apply(lines):
    lines.here(f"echo 'a merge=union' >.gitattributes; {COMMIT}")
    lines.here("git config merge.directoryRenames true")
    lines.teleport()
    lines.here(f"echo mine | tee -a a lib/new; {COMMIT}")
    lines.there(f"echo theirs >>a; git mv lib core; {COMMIT}")
    settled(lines)
    assert lines.here(f"tail -2 a; cat core/new; {STATUS}") == "mine\ntheirs\nmine\n"


@pytest.mark.parametrize("existed", [False, True])
def test_a_committed_setting_is_neither_put_in_force_nor_reverted(ends, existed):
    write = f"mkdir -p .claude/commands; echo %s >{SETTING}; {COMMIT}"
    if existed:
        ends.here(write % "old")
    ends.teleport()
    ends.there(f"ln -s ../outside out; {write % 'new'}")
    assert "--no-skip-worktree" in pull(ends).to_text()
    pull(ends)
    ends.here("echo mine >a.txt; git commit -qam Mine; git checkout -q .; git reset -q --hard")
    assert ends.here("git show --format= --name-only") == "a.txt\n"
    assert ends.here(f"cat {SETTING} || true; readlink out || true") == "old\n" * existed
    ends.teleport()
    assert ends.there(f"cat {SETTING}; git ls-files -t .claude") == f"new\nH {SETTING}\n"

    ends.here(f"mv {SETTING}.from-sandbox {SETTING}")
    pull(ends)
    assert ends.here(f"git ls-files -t .claude; {STATUS}") == f"H {SETTING}\n"


@pytest.fixture
def encrypting(ends):
    ends.here(f"""
        git config filter.crypt.clean 'tr a-z n-za-m'
        git config filter.crypt.smudge 'tr a-z n-za-m'
        echo '*.vault filter=crypt' >.gitattributes; echo first >a.vault; {COMMIT}
    """)
    ends.teleport()
    return ends


@pytest.mark.parametrize(
    ("work", "name"),
    [
        ("echo plaintext >a.vault", "a.vault"),
        ("git switch -qc topic; echo plaintext >b.vault", "b.vault"),
        ("git switch -q --detach; echo plaintext >b.vault", "b.vault"),
        ("echo 'b filter=crypt' >>.gitattributes; echo plaintext >b", "b"),
    ],
)
def test_what_skipped_a_filter_arrives_as_a_file_and_never_in_git(encrypting, work, name):
    ends, objects = encrypting, "git cat-file --batch-all-objects --batch | tr -d '\\0'"
    ends.there("echo 1 >b.txt; git commit -qm Harmless b.txt; git branch harmless")
    ends.there(f"{work}; {COMMIT}; echo 2 >a.txt; {COMMIT}; git tag -am Tag v1")
    report = pull(ends)
    assert all(name in why for why in report.refused.values())
    assert ("tags/v1" in report.refused, report.refs["harmless"]) == (True, "created")
    assert ends.here(f"cat {name} a.txt") == "plaintext\n2\n"
    assert "plaintext" not in ends.here(f"{COMMIT}; {objects}")

    ends.there("git reset -q --soft harmless; git tag -d v1; git symbolic-ref HEAD refs/heads/main")
    assert not pull(ends).refused
    assert "plaintext" not in ends.here(objects)


def test_the_workspace_cannot_lift_a_filter_by_dropping_its_rule(encrypting):
    encrypting.there(f"git rm -q .gitattributes; echo plaintext >a.vault; {COMMIT}")
    for _ in range(2):
        assert list(pull(encrypting).refused) == ["main"]
    assert encrypting.here("git show :a.vault HEAD:a.vault") == "svefg\n" * 2


def test_commits_beside_a_filtered_file_come_home(encrypting):
    encrypting.there("git mv a.vault b.vault; echo 1 >a.txt; git commit -qm Work a.txt")
    assert settled(encrypting).refs == {"main": "fast-forwarded"}
    assert encrypting.here("git show :b.vault; cat b.vault") == "svefg\nfirst\n"


def test_unsigned_commits_are_counted_where_the_user_signs(ends):
    ends.teleport()
    ends.there("git commit -q --allow-empty -m Unasked")
    assert pull(ends).unsigned == 0
    ends.here("git commit -q --allow-empty -m Mine; git config commit.gpgsign true")
    ends.there("""
        ssh-keygen -qt ed25519 -N '' -f ~/key; git commit -q --allow-empty -m 'gpgsig no'
        git -c gpg.format=ssh -c user.signingKey=~/key commit -qS --allow-empty -m Signed
    """)
    assert "Unsigned commits: 2." in pull(ends).to_text()  # one, and the merge


def test_ten_thousand_tags_take_no_more_processes_than_one(ends, monkeypatch):
    ends.teleport()
    started, real = [], subprocess.Popen.__init__

    def counting(self, *arguments, **options):
        started[-1] += 1
        real(self, *arguments, **options)

    for count in (1, 10_000):
        ends.there(f"""
            git commit -q --allow-empty -m Work; git pack-refs --all; sed -i 1d .git/packed-refs
            seq -f "$(git rev-parse HEAD) refs/tags/of{count}/%g" {count} >>.git/packed-refs
        """)
        started.append(0)
        with monkeypatch.context() as patch:
            patch.setattr(subprocess.Popen, "__init__", counting)
            assert len(pull(ends).refs) == count + 1
    assert started[1] <= started[0]
    assert ends.here("git tag | wc -l") == "10001\n"


def test_names_of_refs_are_judged_as_git_judges_them():
    chance = random.Random(0)
    parts = [*"aaaabbbb//..@{}é-] ~^:?*[\\\t\n\x7f", ".lock", "ab/", "cd"]
    for _ in range(300):
        name = "refs/" + "".join(chance.choices(parts, k=chance.randrange(4)))
        refused = subprocess.run(["git", "check-ref-format", name], check=False).returncode
        assert is_ref_name(name) == (not refused), name


def test_a_full_disk_leaves_no_temporary_file(ends, monkeypatch):
    real = shutil.copyfile

    def filling(source, target, **options):
        real(source, target, **options)
        if str(target).startswith(f"{ends.local}/src"):
            raise OSError(errno.ENOSPC, "No space left on device")

    ends.teleport()
    ends.there("mkdir -p src/new/deep; echo 1 | tee a.txt src/new/deep/d")
    before = picture(ends)
    monkeypatch.setattr(tree_writer.shutil, "copyfile", filling)
    with pytest.raises(OnggiError, match="No space"):
        pull(ends)
    assert ends.here("ls -A src") == "c.txt\n"
    undo(ends)
    assert picture(ends) == before


@pytest.mark.sandbox
@pytest.mark.parametrize("save", ["true", COMMIT])
def test_a_folder_is_renamed_by_case_on_a_disk_that_ignores_it(ends, save):
    ends.here(f"""
        git config core.ignoreCase true; echo .DS_Store >.gitignore; mkdir -p Components/Deep
        seq 101 130 >Components/a; echo b >Components/Deep/b; echo r >Readme; {COMMIT}
    """)
    with caseless(ends.local):
        ends.teleport()
        ends.here(f"touch Components/.DS_Store; {edit(2, 'mine', 'components/a')}")
        ends.there("git mv Components components; git mv components/Deep components/deep")
        ends.there(f"git mv Readme README; {save}")
        before = picture(ends)
        settled(ends)
        listed = "find . -ipath './components*' -o -iname readme | cut -c3- | LC_ALL=C sort"
        inside = ("", "/.DS_Store", "/a", "/deep", "/deep/b")
        assert ends.here(listed).split() == ["README", *(f"components{each}" for each in inside)]
        assert ends.here("sed -n 2p components/a; git diff --name-only") == "mine\ncomponents/a\n"
        undo(ends)
        assert picture(ends) == before


@pytest.mark.sandbox
def test_two_names_that_the_disk_cannot_tell_apart_overwrite_nothing(ends):
    with caseless(ends.local):
        ends.teleport()
        ends.there("echo theirs | tee A.txt b.txt; mkdir SRC; echo theirs >SRC/c.txt")
        assert set(pull(ends).refused) == {"A.txt", "SRC"}
        assert ends.here("cat a.txt src/c.txt b.txt") == "a\nc\ntheirs\n"
