"""Exclude patterns against rsync's own reading, and listings from an untrusted workspace."""

import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onggi.errors import OnggiError
from onggi.transfer.sync.helper import parse_listing
from onggi_common.sync.listing import Kind, scan
from tests.support.repositories import write_files

FILE = ["file", 1, 1, 0o644, ""]
FOLDER = ["folder", 0, 0, 0o755, ""]


@pytest.mark.parametrize(
    "pattern",
    [
        *("a", "a/", "/a", "/a/", "a/b", "/a/b", "*.c", "a/*", "a/**", "a/***", "**/b", "a/**/x.c"),
        *("?", "*", "*/", "/*/b", "[ab]", "[!a]", "[^a].c", "[a-c]/", r"\*", "a**c", "x.c/"),
    ],
)
def test_patterns_exclude_what_rsync_would(tmp_path, pattern):
    names = ["a/b/x.c", "a/x.c", "b/a", "c/a/b", "x.c", "*", "[", "ab/c"]
    write_files(tmp_path / "from", dict.fromkeys(names, ""))
    subprocess.run(["rsync", "-r", f"--exclude={pattern}", "from/", "to"], cwd=tmp_path, check=True)
    copied = {str(path.relative_to(tmp_path / "to")) for path in (tmp_path / "to").rglob("*")}
    listing = scan(str(tmp_path / "from"), None, [pattern], [], lambda level: [])
    assert {path for path, entry in listing.items() if entry.kind != Kind.LEFT_OUT} == copied


@pytest.mark.parametrize(
    ("reply", "only"),
    [
        ({"..": FOLDER, "../x": FILE}, None),
        ({"/etc": FOLDER}, None),
        ({"a": ["link", 0, 0, 0, "/etc"], "a/x": FILE}, None),
        ({"asked": FILE, "other": FILE}, "asked"),
        ({".g\udce2\udc80\udc8cit": FOLDER}, None),
        ({"a\0b": FILE}, None),
        ({"a": ["device", 0, 0, 0, ""]}, None),
        ({"a": ["link", 0, 0, 0, ""]}, None),
        ([], None),
    ],
)
def test_a_hostile_listing_is_refused(reply, only):
    with pytest.raises(OnggiError, match="malformed"):
        parse_listing(reply, only)


@given(
    st.dictionaries(
        st.text("a./", max_size=5),
        st.sampled_from([FILE, FOLDER]) | st.lists(st.integers() | st.text(), max_size=5),
        max_size=3,
    )
)
def test_an_accepted_path_stays_below_the_root(reply):
    try:
        listing = parse_listing(reply, None)
    except OnggiError:
        listing = {}
    assert all(os.path.normpath(f"/root/{path}") == f"/root/{path}" for path in listing)
