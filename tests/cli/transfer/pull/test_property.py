"""Random edits at both ends, with teleports, syncs, pulls and undos between, never lose a byte.

Each edit writes a line that occurs nowhere else. Until someone deletes that line on purpose, it
must be somewhere that its author would be pointed to: a file, the index, a ref or a named backup.
"""

import os
import random
from pathlib import Path

import pytest

from onggi.errors import OnggiError
from tests.support.pulling import picture, pull, sync_tree, undo
from tests.support.trees import ends_fixture  # noqa: F401

NAMES = ("a.txt", "b.txt", "src/c.txt", "new.txt", "deep/er/d.txt", "data.bin")
HELD_BY_GIT = """
    git log --all -m -p --text --format=
    git ls-files --stage | cut -d' ' -f2 | git cat-file --batch
"""


def files_under(folder):
    paths = (path for path in Path(folder).rglob("*") if ".git" not in path.parts)
    return "".join(os.fsdecode(path.read_bytes()) for path in paths if path.is_file())


class Story:
    def __init__(self, ends, seed):
        self.ends, self.random = ends, random.Random(seed)
        self.living, self.backups, self.count = set(), [], 0

    def edit(self, root, shell):
        path = root / self.random.choice(NAMES)
        lines = path.read_text().splitlines() if path.exists() else []
        action = self.random.choice(["insert"] * 5 + ["replace", "delete", "stage", "commit"])
        if action == "stage":
            shell("git add -A")
        elif action == "commit":
            shell("git add -A; git commit -q --allow-empty -m Work")
        elif action == "delete":
            self.living -= set(lines)
            path.unlink(missing_ok=True)
        else:
            self.count += 1
            line = f"<{self.count}>" + "\0" * (path.suffix == ".bin")
            at = self.random.randrange(len(lines) + 1)
            span = slice(at, at + (action == "replace"))
            self.living = self.living - set(lines[span]) | {line}
            lines[span] = [line]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("".join(f"{each}\n" for each in lines))

    def transfer(self):
        ends = self.ends
        kind = self.random.choice(["pull", "pull", "undo", "teleport", "teleport", "up", "down"])
        if kind in ("up", "down"):
            self.backups.append(sync_tree(ends, up=kind == "up").backup)
        elif kind == "teleport":
            self.expecting("changed both here and in the workspace", ends.teleport)
        else:
            before = picture(ends)
            self.expecting("is under way", lambda: pull(ends))
            if kind == "undo" and picture(ends) != before:
                undo(ends)
                assert picture(ends) == before

    def expecting(self, refusal, transfer):
        try:
            transfer()
        except OnggiError as error:
            if refusal not in str(error):
                raise

    def lost(self, *places):
        held = "".join(files_under(root) + shell(HELD_BY_GIT) for root, shell in places)
        held += "".join(map(files_under, filter(None, self.backups)))
        return {line for line in self.living if line not in held}


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 6])
def test_no_byte_is_lost(ends, seed):
    here, there = (ends.local, ends.here), (ends.remote, ends.there)
    ends.here("seq 12 | tee a.txt >src/c.txt; git commit -qam Lines; seq 12 >b.txt")
    ends.teleport()
    story = Story(ends, seed)
    for _ in range(7):
        for _ in range(story.random.randrange(2, 7)):
            story.edit(*story.random.choice([here, there]))
        story.transfer()
        assert not story.lost(here, there)

    for _, shell in (here, there):
        shell("git add -A; git commit -q --allow-empty -m Last")
    assert not pull(ends).refused
    assert not story.lost(here)
    settled = picture(ends)
    pull(ends)
    assert picture(ends) == settled
    ends.here("git add -A; git commit -q --allow-empty -m Resolved")
    ends.teleport()
    ends.assert_same()
    assert not story.lost(there)
