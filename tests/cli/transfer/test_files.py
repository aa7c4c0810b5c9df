"""The SDK's single files, through real ssh and the real helper."""

import contextlib
import io
import subprocess
import threading
from types import SimpleNamespace

import pytest

from onggi.errors import UsageError
from onggi.sdk.files import Files
from tests.support.syncing import ends_fixture, server_fixture  # noqa: F401
from tests.support.trees import WORKSPACE
from tests.support.waiting import eventually


@pytest.fixture
def files(ends):
    api = SimpleNamespace(access=lambda _: ends.server.access)
    connection = SimpleNamespace(working=lambda: contextlib.nullcontext(api))
    return Files(connection, WORKSPACE, str(ends.there))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", b""),
        ("é", "é".encode()),
        ([b"a", b"", bytearray(b"b")], b"ab"),
        (io.BytesIO(b"\xff" * 3_000_000), b"\xff" * 3_000_000),
    ],
    ids=["empty", "text", "an empty block", "a file"],
)
def test_any_content_goes_and_comes_back_under_any_name(ends, files, content, expected):
    files.write(path := "new/it's\n\udcff", content)
    assert (ends.there / path).read_bytes() == files.read(path) == expected
    assert [(each.name, each.kind, each.size) for each in files.list("new")] == [
        ("it's\n\udcff", "file", len(expected))
    ]


def test_a_failure_there_is_the_usual_error_here(ends, files):
    (ends.there / "file").touch()
    with pytest.raises(FileNotFoundError, match="missing"):
        files.read("missing")
    with pytest.raises(IsADirectoryError):
        files.read(".")
    with pytest.raises(NotADirectoryError):
        files.list("file")
    with pytest.raises(UsageError, match="NUL"):
        files.read("a\0b")


def test_a_failed_write_does_not_wait_for_its_source(ends, files):
    (ends.there / "file").touch()
    ended = threading.Event()
    with pytest.raises(FileExistsError):
        files.write("file/below", iter(ended.wait, True))
    ended.set()


def test_a_source_that_fails_leaves_the_old_file_and_no_draft(ends, files):
    (ends.there / "file").write_text("old")

    def has_open_draft():
        links = ["find", "/proc", "-maxdepth", "3", "-lname", f"{ends.there}/#*"]
        return subprocess.run(links, capture_output=True).stdout

    def failing():
        yield bytes(2**20)
        eventually(has_open_draft)
        raise LookupError

    with pytest.raises(LookupError):
        files.write("file", failing())
    eventually(lambda: not has_open_draft())
    assert len(list(ends.there.iterdir())) == 1
    assert files.read_text("file") == "old"


def test_a_module_in_the_sandboxs_home_is_not_imported(ends, files):
    try:
        files.write(ends.server.home / "json.py", "raise SystemExit(3)")
        assert files.list() == []
    finally:
        (ends.server.home / "json.py").unlink()
