"""macOS's rsync splits `--rsync-path` into words and drops their quotes; ssh joins them again."""

import os
import shutil
import sys

import pytest

from tests.support.repositories import write_files
from tests.support.syncing import ends_fixture, files, server_fixture  # noqa: F401

_LIKE_APPLES = f"""#!{sys.executable}
import os, sys
def mangled(word):
    if not word.startswith("--rsync-path="):
        return word
    return " ".join(word.replace("'", "").replace('"', "").split())
os.execv({shutil.which("rsync")!r}, ["rsync", "--protocol=29", *map(mangled, sys.argv[1:])])
"""


@pytest.mark.parametrize(
    "name", ["my  project", "copy (1)", "cost$HOME", 'it\'s "-%s\\7" *\té\udcff\n'], ids=ascii
)
def test_a_folder_of_any_name_syncs_both_ways(ends, tmp_path, monkeypatch, name):
    (tmp_path / "rsync").write_text(_LIKE_APPLES)
    (tmp_path / "rsync").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    write_files(ends.there, {"file": "the parent's", f"{name}/file": "right"})
    ends.run(False, f"{ends.there}/{name}/", ends.here)
    assert files(ends.here) == {"file": "right"}
    write_files(ends.here, {"file": "edited"})
    ends.run(True, f"{ends.here}/", f"{ends.there}/{name}/")
    assert files(ends.there) == {"file": "the parent's", f"{name}/file": "edited"}
