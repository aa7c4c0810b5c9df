"""macOS's rsync splits `--rsync-path` into words and drops their quotes; ssh joins them again."""

import os
import shutil
import sys

import pytest

from onggi.connection.ssh import Ssh
from onggi.transfer.push.payload import ENCLOSED_BYTES
from onggi.transfer.push.prefetch import Prefetch
from onggi.transfer.push.sender import send
from onggi.transfer.push.survey import survey
from tests.support.repositories import write_files
from tests.support.syncing import ends_fixture, files, server_fixture  # noqa: F401
from tests.support.trees import WORKSPACE

_LIKE_APPLES = f"""#!{sys.executable}
import os, sys
if sys.argv[1:] == ["--version"]:
    sys.exit(print("rsync version 2.6.9 compatible"))
def mangled(word):
    if not word.startswith("--rsync-path="):
        return word
    return " ".join(word.replace("'", "").replace('"', "").split())
os.execv({shutil.which("rsync")!r}, ["rsync", "--protocol=29", *map(mangled, sys.argv[1:])])
"""


@pytest.fixture(autouse=True)
def apples_rsync(tmp_path, monkeypatch):
    (tmp_path / "rsync").write_text(_LIKE_APPLES)
    (tmp_path / "rsync").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


@pytest.mark.parametrize(
    "name", ["my  project", "copy (1)", "cost$HOME", 'it\'s "-%s\\7" *\té\udcff\n'], ids=ascii
)
def test_a_folder_of_any_name_syncs_both_ways(ends, name):
    write_files(ends.there, {"file": "the parent's", f"{name}/file": "right"})
    ends.run(False, f"{ends.there}/{name}/", ends.here)
    assert files(ends.here) == {"file": "right"}
    write_files(ends.here, {"file": "edited"})
    ends.run(True, f"{ends.here}/", f"{ends.there}/{name}/")
    assert files(ends.there) == {"file": "the parent's", f"{name}/file": "edited"}


def test_a_teleport_sends_its_files(ends):
    sent = {"#large": "x" * ENCLOSED_BYTES, "it's/a  file": "small"}
    write_files(ends.here, sent)
    with Prefetch(survey(ends.here, allow_dirty=True, force=False)) as prefetch:
        send(prefetch, Ssh(ends.server.access), WORKSPACE, str(ends.there))
    assert files(ends.there) == sent
