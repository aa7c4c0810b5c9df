"""After random work at both ends, a pull gives what `git merge` gives.

The commits are always compared. If neither end has uncommitted work, so are the index and every
file, conflicts included. Otherwise git merges commits made of both working trees, and the files
must match wherever it finds no conflict. `ONGGI_MERGE_SEEDS=300` tries that many seeds.
"""

import os
import random

import pytest

from onggi.transfer.pull.letter_case import case_variants
from onggi.transfer.pull.undo import redo
from onggi.transfer.refs import KEPT
from tests.support.caseless import caseless
from tests.support.pulling import picture, pull, undo
from tests.support.trees import (
    ends_fixture,  # noqa: F401
    shell,
)

SEEDS = range(int(os.environ.get("ONGGI_MERGE_SEEDS", "0")))
FILES = ("top", "lib/one", "lib/two", "lib/deep/three", "docs/four", "docs/five")
# A new file that is not committed follows its folder without a question.
MOVING = "-c merge.directoryRenames=true"
# By content, since even a staged file can hold markers, which name the sides.
INDEX = """
    git status --porcelain; git ls-files --stage | cut -d' ' -f1,3
    git ls-files --stage | cut -d' ' -f2 | git cat-file --batch='%(objecttype)'
"""
COMMIT = "git add -A; git commit -q --allow-empty"


def files_of(root):
    found = {}
    for folder, inner, names in os.walk(root):
        inner[:] = set(inner) - {".git"}
        for path in (root / folder / name for name in names):
            found[str(path.relative_to(root))] = path.read_text(), path.stat().st_mode & 0o100
    return found


class Person:
    """Works at one end. Each line that they write occurs nowhere else."""

    def __init__(self, name, root, chance):
        self.name, self.root, self.chance = name, root, chance
        self.count, self.stashed = 0, False

    def run(self, script):
        exact = 'git() { command git -c core.ignoreCase=false "$@"; }'
        return shell(self.root, f"{exact}; {script}", self.root.parent)

    def word(self):
        self.count += 1
        return f"{self.name}{self.count}"

    def text(self):
        stem = self.word()
        return "".join(f"line {number} of {stem}, {stem * 3}\n" for number in range(40))

    def work(self, steps):
        actions = [self.edit] * 5 + [self.rename, self.move_folder, self.commit] * 2
        actions += [self.add, self.add, self.delete, self.chmod, self.recase, self.stage]
        actions += [self.stash, self.amend, self.rebase]
        for _ in range(steps):
            self.paths = sorted(files_of(self.root))
            (self.chance.choice(actions) if self.paths else self.add)()

    def pick(self):
        return self.root / self.chance.choice(self.paths)

    def edit(self):
        path = self.pick()
        lines = path.read_text().splitlines(keepends=True)
        at = self.chance.randrange(len(lines))
        lines[at : at + self.chance.randrange(2)] = [f"{self.word()}\n"]
        path.write_text("".join(lines))

    def add(self):
        folder = self.pick().parent if self.paths else self.root
        (folder / self.word()).write_text(self.text())

    def delete(self):
        self.pick().unlink()

    def chmod(self):
        self.pick().chmod(0o755)

    def rename(self):
        self.pick().rename(self.pick().with_name(self.word()))

    def move_folder(self):
        if (folder := self.pick().parent) != self.root:
            folder.rename(folder.with_name(self.word()))

    def recase(self):
        path = self.pick()
        if path.parent != self.root and self.chance.randrange(3):
            path = path.parent
        self.run(f"git add -A; cd '{path.parent}'; git mv {path.name} {path.name.swapcase()}")

    def stage(self):
        self.run("git add -A")

    def commit(self):
        self.run(f"{COMMIT} -m {self.word()}")

    def amend(self):
        self.run(f"{COMMIT} --amend -m {self.word()}")

    def rebase(self):
        self.commit()
        self.run("git rebase -q upstream || git rebase --abort")

    def stash(self):
        self.run("git add -A; git stash -q")
        self.stashed = True


class Oracle:
    """A third repository, which reads both ends' objects."""

    def __init__(self, ends):
        self.ends, self.root = ends, ends.sandbox.with_name("oracle")
        self.root.mkdir()
        self.run("git init -q")
        stores = "".join(f"{end}/.git/objects\n" for end in (ends.local, ends.remote))
        (self.root / ".git/objects/info/alternates").write_text(stores)

    def run(self, script):
        return shell(self.root, script, self.ends.sandbox)

    def record(self, end, *parents):
        """An end's commit, a commit of its working tree, and whether the two are alike."""
        others = " ".join(f"-p {each}" for each in parents)
        head, made, dirt = self.run(f"""
            head=$(git -C '{end}' rev-parse HEAD); echo $head
            export GIT_INDEX_FILE=$PWD/.git/other; rm -f $GIT_INDEX_FILE
            git --work-tree='{end}' add -A
            git commit-tree -m Work -p $head {others} $(git write-tree)
            unset GIT_INDEX_FILE; git -C '{end}' status --porcelain | wc -l
        """).split()
        return head, made, dirt == "0"

    def merge(self, ours, theirs, options=""):
        """Whether there was no conflict."""
        return "clean" in self.run(f"""
            git read-tree --empty; rm -rf .git/MERGE_* *; git reset -q --hard {ours}
            git update-ref refs/heads/sandbox {theirs}
            git {options} merge -q --no-edit sandbox >&2 && echo clean || test -e .git/MERGE_HEAD
        """)


def visible(ends):
    """Without the refs that only keep what an undo took away."""
    files, views = picture(ends)
    return files, [line for line in views.splitlines() if KEPT not in line]


def as_pulled(text):
    return text.replace("<<<<<<< HEAD", "<<<<<<< here")


def pull_and_compare(ends, oracle, base, stashed, undoing):
    """Returns the next base."""
    base_head, base_work, base_clean = base
    ours, theirs = (end("git rev-parse HEAD").strip() for end in (ends.here, ends.there))
    # An end that alone moved the branch has its way, even if it rewrote it.
    alone = theirs if ours == base_head else ours if theirs == base_head else None
    # Otherwise git finds the merge's base itself, unless that holds uncommitted work.
    origin = [base_work] if alone or not base_clean else []
    _, our_work, ours_clean = oracle.record(ends.local, *origin)
    _, their_work, theirs_clean = next_base = oracle.record(ends.remote, *origin)
    clean = oracle.merge(alone or ours, alone or theirs)
    if case_variants(oracle.run("git ls-files").split()) and (ends.local / ".GIT").exists():
        return None  # git's own result does not fit on this disk
    before, report = visible(ends), pull(ends)

    if "commit or stash" in report.refused.get("./ (files)", ""):  # git would refuse as well
        assert (clean, ours_clean, visible(ends)[0]) == (False, False, before[0])
        assert not (ends.local / ".git/MERGE_HEAD").exists()
        return None
    assert (ends.local / ".git/MERGE_HEAD").exists() != clean
    view = "git rev-parse HEAD^{tree}; git rev-list --count HEAD"
    assert ends.here(view) == oracle.run(view)
    if ours_clean and theirs_clean:
        assert ends.here(INDEX) == as_pulled(oracle.run(INDEX))
        expected = {at: (as_pulled(text), x) for at, (text, x) in files_of(oracle.root).items()}
        assert files_of(ends.local) == expected
        assert (bool(report.conflicts), report.refused) == (not clean, {})
    # Git cannot tell work that was stashed from work that was reverted, so it is no oracle there.
    elif clean and (base_clean or not stashed) and oracle.merge(our_work, their_work, MOVING):
        assert files_of(ends.local) == files_of(oracle.root)
        assert not [name for name in report.conflicts if not name.endswith("(staged)")]
    if undoing and (after := visible(ends)) != before:
        undo(ends)
        assert visible(ends) == before
        redo(ends.local)
        assert visible(ends) == after
        undo(ends)
        pull(ends)
        assert visible(ends) == after
    return None if report.refused else next_base


def play(ends, seed, local):
    chance = random.Random(seed)
    here = Person("here", local, chance)
    there = Person("there", ends.remote, chance)
    for name in FILES:
        (ends.local / name).parent.mkdir(parents=True, exist_ok=True)
        (ends.local / name).write_text(here.text())
    ends.here(f"""
        git rm -qr a.txt b.txt src; {COMMIT} -m Files; git switch -qc upstream
        sed -i 20s/.*/upstream/ top; git mv docs/five five; {COMMIT} -m Upstream
        git switch -q main; {COMMIT} -m Start
    """)
    here.work(chance.choice([0, 3]))
    ends.teleport()
    oracle = Oracle(ends)
    base = oracle.record(ends.remote)
    for _ in range(2):
        settled = chance.randrange(2)
        for person in (here, there):
            person.stashed = False
            person.work(chance.randrange(1, 6))
            if settled:
                chance.choice([person.commit, person.commit, person.amend, person.stash])()
        stashed = here.stashed or there.stashed
        if not (base := pull_and_compare(ends, oracle, base, stashed, undoing=seed % 4 == 0)):
            return
        if ends.here("git ls-files --unmerged; cat .git/MERGE_HEAD || true"):
            here.commit()


@pytest.fixture(autouse=True)
def one_moment(monkeypatch):
    """A pull that is undone and repeated then makes the same merge commit."""
    for who in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{who}_DATE", "2030-01-01T00:00:00Z")


@pytest.mark.parametrize("seed", SEEDS or range(8))
def test_a_pull_gives_what_git_merge_gives(ends, seed):
    play(ends, seed, ends.local)


@pytest.mark.sandbox
@pytest.mark.parametrize("seed", SEEDS or range(1))
def test_a_pull_gives_what_git_merge_gives_on_a_disk_that_ignores_case(ends, seed):
    ends.here("git config core.ignoreCase true")
    # The user works where the files are stored, since git's own rebase trips over such renames.
    with caseless(ends.local) as stored:
        play(ends, seed, stored)
