import io
import lzma
import os
import shutil
import tarfile
import tempfile
from pathlib import Path

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from onggi_worker.rootfs import fitting
from onggi_worker.rootfs.layers import ImageError, Layers

FOLDER, LINK, HARD = tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE


def archive(*entries, mode=0o644):
    """Each entry is a name, and then a file's bytes, or a kind and a target."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as files:
        for name, what, *target in entries:
            entry = tarfile.TarInfo(name)
            entry.mode = mode
            if target:
                entry.type, entry.linkname = what, target[0]
                files.addfile(entry)
            else:
                entry.size = len(what)
                files.addfile(entry, io.BytesIO(what))
    return data.getvalue()


def apply(root, *layers, max_bytes=2**24):
    root.mkdir(exist_ok=True)
    unpacking = Layers(str(root), max_bytes)
    for each in layers:
        unpacking.apply(io.BufferedReader(io.BytesIO(each)))
    return sorted(str(each.relative_to(root)) for each in root.rglob("*"))


def test_a_whiteout_hides_only_what_earlier_layers_hold(tmp_path):
    lower = archive(("a/gone", b""), ("a/kept", b""), ("b/old", b""), ("b/in/old", b""))
    upper = archive(
        *(("a/.wh.gone", b""), ("a/new", b""), ("a/.wh.new", b"")),
        *(("b/in/new", b""), ("b/.wh..wh..opq", b"")),
    )
    assert apply(tmp_path, lower, upper) == ["a", "a/kept", "a/new", "b", "b/in", "b/in/new"]


def test_a_path_through_a_link_lands_where_it_would_in_the_system(tmp_path):
    lower = archive(("usr/lib", FOLDER, ""), ("lib", LINK, "/usr/lib"), ("usr/lib/a", b"old"))
    apply(tmp_path, lower, archive(("lib/a", b"new"), ("lib/b", HARD, "lib/a")))
    assert [(tmp_path / "usr/lib" / name).read_bytes() for name in "ab"] == [b"new"] * 2


def test_no_file_keeps_a_set_id_bit_or_shuts_its_owner_out(tmp_path):
    entries = (("d", FOLDER, ""), ("d/f", b""), ("null", tarfile.CHRTYPE, ""))
    assert apply(tmp_path, archive(*entries, mode=0o6011)) == ["d", "d/f"]
    assert [(tmp_path / each).stat().st_mode & 0o7777 for each in ("d", "d/f")] == [0o711, 0o611]


@pytest.mark.parametrize("compress", [lzma.compress, zstandard.compress])
def test_a_layer_may_be_compressed(tmp_path, compress):
    assert apply(tmp_path, compress(archive(("a", b"")))) == ["a"]


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        (b"no archive" * 100, "damaged"),
        (archive(("a", bytes(9000)))[:2000], "damaged"),
        (archive(*((str(n), b"") for n in range(300))), "larger than 1 MiB"),
        (archive(("a", LINK, "b"), ("b", LINK, "a"), ("a/c", b"")), "circle"),
        (archive(("a", HARD, "absent")), "its file 'a' cannot be unpacked"),
    ],
    ids=["text", "cut", "many", "loop", "dangling"],
)
def test_a_bad_layer_is_refused_with_its_cause(tmp_path, layer, reason):
    with pytest.raises(ImageError, match=reason):
        apply(tmp_path, layer, max_bytes=2**20)


PARTS = ["a", "b", "..", "", "outside", "secret", ".wh.a", ".wh...", ".wh.secret", ".wh..wh..opq"]
PATHS = st.lists(st.sampled_from(PARTS), min_size=1, max_size=4).map("/".join)
ENTRIES = st.one_of(
    st.tuples(PATHS, st.just(b"written")),
    st.tuples(PATHS, st.sampled_from([FOLDER, LINK, HARD]), PATHS | st.just("OUTSIDE")),
)


@settings(max_examples=300)
@given(st.lists(st.lists(ENTRIES, min_size=1, max_size=5), min_size=1, max_size=2))
def test_no_layers_touch_anything_outside_the_root(layers):
    with tempfile.TemporaryDirectory() as folder:
        (secret := Path(folder, "outside/secret")).parent.mkdir()
        secret.write_text("private")
        before = [each.stat() for each in (secret, secret.parent)]
        aimed = [
            [
                tuple(str(secret.parent) if part == "OUTSIDE" else part for part in each)
                for each in entries
            ]
            for entries in layers
        ]
        try:
            apply(Path(folder, "root"), *(archive(*entries) for entries in aimed))
        except ImageError as error:
            assert str(error)  # noqa: PT017
        assert sorted(os.listdir(folder)) == ["outside", "root"]
        assert os.listdir(secret.parent) == ["secret"]
        for was, path in zip(before, (secret, secret.parent), strict=True):
            assert (path.stat().st_ctime_ns, path.stat().st_nlink) == (
                was.st_ctime_ns,
                was.st_nlink,
            )


def old_system(root, libc):
    """As in Debian 11, /bin and /lib are folders of their own."""
    passwd = b"root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh\n"
    entries = [("bin/sh", b"sh"), ("lib/any-linux-gnu/libc.so.6", libc), ("etc/passwd", passwd)]
    entries += [("bin/tool", b"real"), ("usr/bin/tool", LINK, "/bin/tool"), ("tmp/left", b"")]
    apply(root, archive(*entries))


def test_an_image_is_fitted_to_what_a_sandbox_mounts(tmp_path):
    old_system(tmp_path, Path(shutil.which("sh")).read_bytes()[:64])
    fitting.fit_image(str(tmp_path), {"A": "b"})
    assert (tmp_path / "bin").readlink() == Path("usr/bin")
    assert (tmp_path / "bin/tool").read_bytes() == b"real"
    assert (tmp_path / "usr/bin/bash").readlink() == Path("/.onggi/bin/bash")
    names = [line.split(":")[0] for line in (tmp_path / "etc/passwd").read_text().splitlines()]
    assert names == ["sandbox", "root", "node"]
    assert not (tmp_path / "tmp").exists()


def test_an_archive_for_another_machine_is_refused(tmp_path):
    old_system(tmp_path, b"\x7fELF".ljust(18, b"\0") + b"\0\x16")
    with pytest.raises(ImageError, match="not built for this server's"):
        fitting.fit_image(str(tmp_path), {})
