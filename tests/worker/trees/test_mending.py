"""What a power cut can make of a seed's files, imitated so that each kind surely occurs."""

import fcntl
import os
import shutil
import sys

import pytest

from onggi.errors import OnggiError
from onggi_common.home.flush import FEW
from tests.support.pulling import picture, pull
from tests.support.trees import ends_fixture, make_large_repository  # noqa: F401
from tests.support.waiting import eventually

FLUSH_SECONDS = 200  # The flush also waits for whatever other tests have written.
_NEVER_FLUSHING = """
from onggi_worker.trees import __main__, mending
mending._flush_later = lambda mark: None
__main__.main()
"""


def marks(ends):
    return list(ends.sandbox.glob(".local/state/onggi/unflushed/v1/*"))


@pytest.fixture
def large(ends):
    shutil.rmtree(ends.local)
    make_large_repository(ends.local, FEW + 40)
    return ends


@pytest.fixture
def cut(large, monkeypatch):
    """Just after a first teleport, in a sandbox that stopped before it had flushed."""
    with monkeypatch.context() as patch:
        patch.setattr(
            large.ssh, "command", lambda v: [sys.executable, "-c", _NEVER_FLUSHING, *v[-2:]]
        )
        large.teleport()
    assert len(marks(large)) == 1
    return large


def damage(path, content):
    """A power cut keeps a file's inode and its time."""
    found = path.stat()
    path.write_bytes(content)
    os.utime(path, ns=(found.st_atime_ns, found.st_mtime_ns))


def damage_some(ends):
    damage(ends.remote / "package4/module4.py", b"")
    damage(ends.remote / "package5/module5.py", b"\0" * 50)
    damage(ends.remote / "package6/module6.py", b"value")
    folder = (ends.remote / "package7").stat()
    (ends.remote / "package7/module7.py").unlink()
    os.utime(ends.remote / "package7", ns=(folder.st_atime_ns, folder.st_mtime_ns))


def test_the_mark_goes_once_the_files_are_flushed(large):
    large.teleport()
    eventually(lambda: not marks(large), FLUSH_SECONDS)
    large.assert_same()


def test_a_few_files_need_no_mark(ends):
    ends.teleport()
    assert not (ends.sandbox / ".local/state/onggi/unflushed").exists()


def test_the_next_teleport_finds_the_tree_whole(cut):
    damage_some(cut)
    cut.here("echo edited >>package4/module4.py")
    cut.teleport()
    cut.assert_same()
    eventually(lambda: not marks(cut), FLUSH_SECONDS)


def test_a_pull_takes_the_work_and_not_the_damage(cut):
    damage_some(cut)
    cut.there("""echo edited >package8/module8.py; rm package9/module9.py; rm -r package10
        chmod +x package11/module11.py; mv package12/module52.py package12/module12.py""")
    pull(cut)
    assert cut.here("git status --short") == cut.there("git status --short")
    assert cut.here("git diff --name-status -- 'package?/*' package11 package12").split() == [
        *("M", "package0/module0.py", "M", "package11/module11.py"),
        *("M", "package12/module12.py", "D", "package12/module52.py"),
        *("M", "package8/module8.py", "D", "package9/module9.py"),
    ]
    assert not (cut.local / "package10").exists()


def test_damage_that_cannot_be_mended_yet_stops_a_pull_and_says_why(cut):
    damage_some(cut)
    before = picture(cut)
    cut.there("mv .git/objects/pack .git/aside")
    with pytest.raises(OnggiError, match=r"A power cut damaged files .* package4/module4\.py"):
        pull(cut)
    cut.there("mv .git/aside .git/objects/pack")
    pull(cut)
    assert picture(cut) == before
    cut.assert_same()


def test_nothing_is_looked_at_while_the_flush_is_still_to_come(cut):
    cut.there(": >package4/module4.py")
    with marks(cut)[0].open() as mark:
        fcntl.flock(mark, fcntl.LOCK_EX)
        pull(cut)
    assert (cut.local / "package4/module4.py").read_text() == ""
