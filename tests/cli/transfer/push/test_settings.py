"""The settings that decide what a commit in the workspace is: hooks, and Git LFS's filter."""

import pytest

from tests.support.trees import ends_fixture  # noqa: F401

HOOK = """mkdir hooks; printf '#!/bin/sh\\necho checked >>"$1"' >hooks/commit-msg
    chmod +x hooks/commit-msg"""
COMMIT = "git commit -q --allow-empty -m Work; git log -1 --format=%B"


@pytest.mark.parametrize("path", ["hooks", "./hooks/", "$PWD/hooks", "'~/project/hooks'"])
def test_a_tracked_hooks_folder_applies_there_until_it_is_unset(ends, path):
    ends.here(f"{HOOK}; git add .; git commit -qm Hooks; git config core.hooksPath {path}")
    ends.teleport()
    assert ends.there(COMMIT).split() == ["Work", "checked"]
    ends.here("git config --unset core.hooksPath")
    ends.teleport()
    assert ends.there(COMMIT).split() == ["Work"]


@pytest.mark.parametrize("path", ["hooks", "../elsewhere", "/dev/null"])
def test_a_hooks_folder_that_git_does_not_track_is_not_named_there(ends, path):
    ends.here(f"{HOOK}; git config core.hooksPath {path}")
    ends.teleport()
    assert "hookspath" not in ends.there("git config --list")


def test_a_file_that_was_committed_without_lfs_does_not_stop_a_teleport(ends, capsys):
    ends.here("echo '*.bin filter=lfs' >.gitattributes; echo plain >a.bin; git add .")
    (ends.sandbox / ".gitconfig").write_text('[filter "lfs"]\nclean = git-lfs clean -- %f\n')
    ends.teleport()
    assert ends.there("cat a.bin") == "plain\n"
    assert "a.bin (it is marked for Git LFS" in capsys.readouterr().err
