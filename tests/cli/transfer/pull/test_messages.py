"""What a pull, an undo and a redo say is short, and its commands work as they are printed."""

import shlex

from onggi.transfer.pull.undo import redo
from onggi.transfer.sync.operation import Request, sync
from tests.support.pulling import pull, undo
from tests.support.trees import WORKSPACE, ends_fixture  # noqa: F401


def test_the_command_for_what_git_ignores_copies_it(ends):
    ends.here("printf 'out/\\nruns/\\n' >.gitignore; git add .; git commit -qm Ignore")
    ends.teleport()
    ends.there('mkdir out runs; echo 1 >"out/it\'s \\$HOME.csv"; touch runs/{1,2,3}.csv runs/4.log')
    skipped = pull(ends).skipped
    assert list(skipped) == ["out/it's $HOME.csv", "runs/ (4 files)"]
    for advice in skipped.values():
        words = shlex.split(advice.partition("to copy it: ")[2])
        assert words[:6] == ["onggi", "sync", "down", "--workspace", WORKSPACE[:8], "--source"]
        options = {"include_ignored": "--include-ignored" in words, "includes": words[11::2]}
        sync(ends.ssh, WORKSPACE, Request(False, words[6], words[8], **options))
    assert ends.here("ls out runs") == ends.there("ls out runs")
    assert not pull(ends).skipped


def test_a_moved_folder_is_one_line_and_an_undo_speaks_of_itself(ends):
    ends.here("mkdir src/in; for n in 1 2 3; do echo $n >src/in/$n; done; git add .")
    ends.here("git commit -qm More")
    ends.teleport()
    ends.there("""
        echo 1 >b.txt; git stash -q
        git mv src lib; git commit -qm Move; echo new >new.py; git add new.py
    """)
    old, new = ends.there("git rev-parse HEAD^ HEAD").split()
    report = pull(ends)
    assert report.to_text().startswith(
        "Moved:\n  src/ -> lib/ (4 files)\nCreated:\n  new.py\nIndex"
    )
    assert (len(report.to_json()["deleted"]), "reversal" in report.to_json()) == (4, False)
    said = undo(ends).to_text()
    assert said.startswith("Moved:\n  lib/ -> src/ (4 files)\nDeleted:\n  new.py\nIndex")
    assert f"main: back at {old[:10]}; the tip that it had is kept as refs/" in said
    assert "\nWhat was staged is kept as refs/" in said
    assert "\nStashes and new repositories:\n" in said
    assert f"main: at {new[:10]} again" in redo(ends.local).to_text()
