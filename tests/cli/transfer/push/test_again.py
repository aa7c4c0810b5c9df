"""A teleport into a directory that holds the project already."""

import json
import shutil
import struct

import pytest

from onggi.errors import OnggiError, UsageError
from onggi.transfer.push import history, payload
from onggi_common.helpers import VERSION
from tests.support.trees import WORKSPACE, carrier_fixture, ends_fixture, snapshot  # noqa: F401
from tests.support.waiting import eventually

LAPTOP_CHANGES = {
    "files": "echo 1 > a.txt; rm -r src; chmod +x b.txt; mkdir new; ln -s ../a.txt new/link",
    "same size and time": "cp -p a.txt ../old; echo z > a.txt; touch -r ../old a.txt",
    "kinds": "rm -r a.txt src b.txt; mkdir a.txt; touch a.txt/x src; ln -s src b.txt",
    "commits": "git rm -q b.txt; git commit -qm two; git tag v2; echo 1 > a.txt; git add a.txt",
    "branches": "git branch -m main main/next; git branch other; git branch -qu other",
    "detach": "git checkout -q HEAD~0; git branch -qD main; git commit -q --allow-empty -m loose",
    "amend": "git commit -q --amend -m again",
}
CONFLICTS = {
    "edited": ("echo 1 > a.txt", "echo 2 > a.txt", "a.txt"),
    "deleted here": ("rm a.txt", "echo 2 > a.txt", "a.txt"),
    "deleted there": ("echo 1 > a.txt", "rm a.txt", "a.txt"),
    "added": ("echo 1 > new", "echo new > .gitignore; echo 2 > new", "new"),
    "through a link": ("touch src/new", "mv src ../away; ln -s ../away src", "src"),
    "over a directory": ("rm -r src; touch src", "touch src/new", "src/new"),
    "staged": ("git rm -q --cached a.txt", "echo 2 > a.txt; git add a.txt", "a.txt (staged)"),
    "committed": (
        "git commit -q --allow-empty -m 1",
        "git commit -q --allow-empty -m 2",
        ".git: refs/heads/main",
    ),
    "branch names": ("git branch fix/typo", "git branch fix", ".git: refs/heads/fix/typo"),
}


@pytest.fixture
def sent(ends):
    ends.teleport()
    return ends


@pytest.mark.parametrize("change", LAPTOP_CHANGES)
def test_the_laptops_changes_arrive(sent, change):
    sent.here(LAPTOP_CHANGES[change])
    sent.teleport()
    sent.assert_same()
    listing = "find . -name .git -prune -o -printf '%y %p\\n' | sort"
    assert sent.there(listing) == sent.here(listing)


def test_only_what_changed_is_sent(sent, capsys):
    sent.here("touch b.txt; echo 1 > a.txt; git commit -qam two")
    capsys.readouterr()
    sent.teleport()
    assert "Sending 1 file " in capsys.readouterr().err
    assert "in-pack: 9\n" in sent.there("git count-objects -v")  # 6, then a commit, tree and blob


def test_work_done_there_stays(sent):
    sent.there("""echo there > b.txt; git commit -qam there; git branch idea
        echo staged > s.txt; git add s.txt; rm src/c.txt; echo loose > loose.txt""")
    for text in ("one", "two"):
        sent.here(f"echo {text} > a.txt; git branch {text}")
        sent.teleport()
        assert sent.there("cat a.txt b.txt").split() == [text, "there"]
    assert sent.there("git status --short") == " M a.txt\nA  s.txt\n D src/c.txt\n?? loose.txt\n"
    assert sent.there("git log --format=%s").split() == ["there", "Start"]
    assert sent.there("git branch").split() == ["idea", "*", "main", "one", "two"]
    sent.here("echo late > b.txt")
    with pytest.raises(OnggiError, match=r"  b\.txt"):
        sent.teleport()


@pytest.mark.parametrize("conflict", CONFLICTS)
def test_a_conflict_is_refused_before_anything_is_touched(sent, conflict):
    here, there, name = CONFLICTS[conflict]
    sent.here(f"{here}; echo harmless > b.txt")
    sent.there(there)
    before = snapshot(sent.sandbox)
    with pytest.raises(OnggiError, match="onggi pull") as refusal:
        sent.teleport()
    assert f"\n  {name}\n" in str(refusal.value)
    assert snapshot(sent.sandbox) == before


def test_the_same_change_at_both_ends_is_no_conflict(sent):
    for run in (sent.here, sent.there):
        run("echo same > a.txt; git add a.txt; rm b.txt")
    sent.teleport()
    sent.assert_same()


def test_a_branch_checked_out_there_is_not_moved_under_it(ends):
    ends.here("git branch side")
    ends.teleport()
    ends.there("git checkout -q side")
    ends.here("git branch -qD side")
    with pytest.raises(OnggiError, match="refs/heads/side"):
        ends.teleport()


def test_a_rebase_that_ended_here_ends_there(ends):
    ends.here("echo 2 > a.txt; git commit -qam two; git rebase --exec false HEAD~ || true")
    ends.teleport()
    ends.here("git rebase --abort")
    ends.teleport()
    ends.assert_same()


def test_a_deepened_clone(ends):
    ends.here("""git commit -q --allow-empty -m two; cd ..; mv project origin
        git clone -q --depth 1 file://$PWD/origin project""")
    ends.teleport()
    ends.here("git fetch -q --unshallow")
    ends.teleport()
    ends.assert_same()


def test_a_nested_repository_goes_unless_it_holds_work(ends):
    ends.here("git clone -q . idle; git clone -q . busy")
    ends.teleport()
    ends.there("git -C busy branch idea")
    ends.here("rm -rf idle")
    ends.teleport()
    assert not (ends.remote / "idle").exists()
    ends.here("rm -rf busy")
    with pytest.raises(OnggiError, match=r"busy/\.git"):
        ends.teleport()


def test_a_directory_that_holds_something_else_is_refused(ends):
    ends.remote.mkdir()
    ends.there("touch theirs")
    with pytest.raises(UsageError, match="files of another origin"):
        ends.teleport()
    ends.there("rm theirs")
    ends.teleport()
    before = snapshot(ends.remote)
    ends.here("cp -r . ../other; rm -rf .git; git init -q; git commit -q --allow-empty -m new")
    with pytest.raises(UsageError, match="another history"):
        ends.teleport()
    ends.local = ends.home / "other"
    with pytest.raises(UsageError, match=r"the tree of .*/project"):
        ends.teleport()
    assert snapshot(ends.remote) == before


def test_either_end_may_start_afresh(sent):
    shutil.rmtree(sent.home / "onggi/trees")
    sent.here("rm a.txt")
    sent.teleport()
    sent.assert_same()
    shutil.rmtree(sent.remote)
    sent.teleport()
    sent.assert_same()


def test_a_record_of_another_format_is_refused(sent):
    (record,) = (sent.home / "onggi/trees" / WORKSPACE).glob("*.json")
    record.write_text('{"format": 2}')
    with pytest.raises(OnggiError, match="another version"):
        sent.teleport()


def after_copying(monkeypatch, action):
    finish = payload.Payload.finish
    monkeypatch.setattr(payload.Payload, "finish", lambda own: (finish(own), action()))


def test_an_interrupted_transfer_leaves_nothing_and_runs_again(ends, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    ends.here("echo uncommitted > b.txt")
    with monkeypatch.context() as patch:
        after_copying(patch, interrupt)
        with pytest.raises(KeyboardInterrupt):
            ends.teleport()
    assert not ends.remote.exists()
    ends.here("rm -r src; echo z | tee src > a.txt")
    ends.teleport()
    ends.assert_same()


def test_a_failure_while_putting_in_place_runs_again(sent):
    sent.here("echo 1 | tee a.txt > b.txt; git commit -qam two")
    sent.there("touch .git/refs/heads/main.lock")
    with pytest.raises(OnggiError, match=r"main\.lock"):
        sent.teleport()
    sent.there("rm .git/refs/heads/main.lock")
    sent.here("echo 2 > a.txt; echo b > b.txt")
    sent.teleport()
    sent.assert_same()


def test_an_edit_made_there_during_the_transfer_survives(sent, monkeypatch):
    sent.here("echo 1 > a.txt")
    after_copying(monkeypatch, lambda: sent.there("echo agent > a.txt"))
    with pytest.raises(OnggiError, match=r"  a\.txt"):
        sent.teleport()
    assert sent.there("cat a.txt") == "agent\n"


def test_a_damaged_file_is_never_put_in_place(ends, monkeypatch):
    ends.here("echo uncommitted > b.txt")

    def damage():
        eventually(lambda: any(each.read_text() for each in ends.sandbox.rglob("b.txt")))
        next(ends.sandbox.rglob("b.txt")).write_text("x\n")

    after_copying(monkeypatch, damage)
    with pytest.raises(OnggiError, match=r"b\.txt did not arrive intact"):
        ends.teleport()
    assert not ends.remote.exists()


def test_files_that_change_while_being_sent_are_named(ends, monkeypatch, capsys):
    ends.here("echo uncommitted | tee a.txt > b.txt")
    files = payload.Payload.files

    def meddling(*arguments, **options):
        ends.here("echo more >> a.txt; rm b.txt")
        files(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(payload.Payload, "files", meddling)
        ends.teleport()
    assert "may be out of date:\n  a.txt\n  b.txt\n" in capsys.readouterr().err
    ends.here("git checkout -q .")
    ends.teleport()
    ends.assert_same()


def answer_with(ends, *replies):
    replies = ({"protocol": VERSION}, *replies)
    blocks = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in replies]
    stream = b"".join(struct.pack("!Q", len(block)) + block for block in blocks)
    (ends.sandbox / "replies").write_bytes(stream)
    script = 'cat "$HOME/replies"; exec cat 3>&1 > "$HOME/heard"'
    ends.ssh.command = lambda argv: ["sh", "-c", script]


@pytest.mark.parametrize(
    "replies",
    [
        [b"[" * 100_000],
        [[]],
        [{}, {"need": 1, "have": {}}],
        [{}, {"need": {"files:": [[]]}, "have": {}}],
        [{}, {"need": {}, "have": {"": ["--all"]}}],
        [{}, {"conflicts": [1], "have": {}}],
        [{}, {"need": {}, "have": {}}, {"status": {"": 1}, "replaced": []}],
        [{}, {"need": {}, "have": {}}, {"replaced": []}],
        [{}, {"need": {}, "have": {}}, {"status": None}],
    ],
    ids=range(9),
)
def test_a_malformed_reply_is_an_error(ends, replies):
    answer_with(ends, *replies)
    with pytest.raises(OnggiError, match="makes no sense"):
        ends.teleport()
    assert not (ends.home / "onggi/trees").exists()


def test_the_sandbox_cannot_ask_for_what_was_not_offered(ends, monkeypatch):
    ends.here("echo FAKE | tee .env ../secret > a.txt; git stash -q")
    options = {
        "files:": [".env", "../secret", ".git/config"],
        "refs:": ["refs/stash"],
        "lfs:": ["x"],
    }
    answer_with(ends, {}, {"need": options, "have": {}}, {"status": None, "replaced": []})
    monkeypatch.setattr(payload, "Rsync", lambda *_: pytest.fail("files were sent"))
    monkeypatch.setattr(history, "pack", lambda *_: pytest.fail("objects were sent"))
    monkeypatch.setattr(payload.Payload, "_enclose", lambda *_: pytest.fail("one was read"))
    ends.teleport()


def test_a_lost_connection_is_explained(ends):
    ends.ssh.command = lambda argv: ["sh", "-c", "echo no route >&2; exit 255"]
    with pytest.raises(OnggiError, match=r"ended early\. no route"):
        ends.teleport()
