"""A first teleport makes its files from an indexed pack, and trusts none of it unchecked."""

import random
import shutil
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from onggi.errors import OnggiError
from onggi.transfer.push import seed
from onggi.transfer.push.prefetch import Prefetch
from onggi.transfer.push.retry import send_resuming
from onggi.transfer.push.sender import send
from tests.support.repositories import commit
from tests.support.trees import WORKSPACE, ends_fixture, snapshot  # noqa: F401


def without_rsync(ends):
    ends.ssh.script.write_text("#!/bin/sh\nexit 1")


def test_files_are_made_from_a_pack_that_comes_in_many_blocks(ends, monkeypatch):
    rng = random.Random(0)
    texts = [rng.randbytes(40_000).hex() for _ in range(12)]
    # Twins share an object, and near twins become deltas.
    files = {f"f{n}/{twin}": text for n, text in enumerate(texts) for twin in ("one", "two")}
    commit(ends.local, files | {f"near{n}": f"{text}x" for n, text in enumerate(texts)}, "Many")
    ends.here("git repack -adfq")
    monkeypatch.setattr(seed, "_BLOCK_BYTES", 1000)
    without_rsync(ends)
    ends.teleport()
    assert ends.there("cksum f*/* near*") == ends.here("cksum f*/* near*")
    ends.assert_same()


def test_git_need_not_read_the_files_again_and_still_sees_an_edit(ends):
    ends.here("touch -d yesterday src/c.txt; git status")
    ends.teleport()
    recorded = ends.there("git ls-files --debug src/c.txt")
    assert f"ino: {(ends.remote / 'src/c.txt').stat().st_ino % 2**32}" in recorded
    assert ends.there("git diff-files --name-only") == ""
    assert ends.there("echo x > src/c.txt; git status --short") == " M src/c.txt\n"


def send_damaged_seed(ends, suffix):
    with Prefetch(ends.survey()) as ahead:
        ahead.start()
        (damaged := ahead.seed.pack.with_suffix(suffix)).chmod(0o600)
        content = bytearray(damaged.read_bytes())
        content[len(content) // 2] ^= 1
        damaged.write_bytes(content)
        with pytest.raises(OnggiError, match="history did not arrive intact"):
            send(ahead, ends.ssh, WORKSPACE, str(ends.remote))


@pytest.mark.parametrize("suffix", [".idx", ".pack"])
def test_a_damaged_seed_is_never_put_in_place(ends, suffix):
    send_damaged_seed(ends, suffix)
    assert not ends.remote.exists()
    ends.teleport()
    ends.assert_same()


def test_a_second_attempt_needs_no_room_for_the_seed_of_the_first(ends):
    ends.here("head -c 300000 /dev/zero > large")
    without_rsync(ends)
    with pytest.raises(OnggiError, match="rsync"):
        ends.teleport()
    assert len(list(ends.sandbox.rglob("c.txt"))) == 1
    send_damaged_seed(ends, ".pack")  # which stops it with the whole seed on disk
    assert len(list(ends.sandbox.rglob("*.pack"))) == 1
    assert not list(ends.sandbox.rglob("interrupted/files/src/c.txt"))


def test_the_pack_is_removed_as_soon_as_the_tree_has_arrived(ends):
    with Prefetch(ends.survey()) as ahead:
        ahead.start()
        pack = ahead.seed.pack
        send_resuming(ahead, lambda: nullcontext(ends.ssh), WORKSPACE, str(ends.remote), new=True)
        assert not pack.parent.exists()


def test_packing_leaves_nothing_in_the_repository_or_the_temporary_folder(ends):
    ends.here("git config pack.packSizeLimit 1")
    before = snapshot(ends.local)
    with Prefetch(ends.survey()) as ahead:
        ahead.start()
        folder = ahead.seed.pack.parent
        assert folder.stat().st_mode & 0o077 == 0
    assert not folder.exists()
    assert snapshot(ends.local) == before


def test_an_edit_made_while_the_sandbox_starts_arrives(ends):
    with Prefetch(ends.survey()) as ahead:
        ahead.start()
        ends.here("echo z > a.txt")
        send(ahead, ends.ssh, WORKSPACE, str(ends.remote))
    assert ends.there("cat a.txt") == "z\n"


def test_with_no_room_for_a_pack_the_history_is_streamed(ends, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    monkeypatch.setattr(seed.Seed, "send", lambda *_: pytest.fail("a seed was sent"))
    ends.teleport()
    ends.assert_same()


def test_an_object_under_the_wrong_name_is_refused(ends):
    def place(name):
        object_id = ends.here(f"git rev-parse HEAD:{name}").strip()
        return ends.local / ".git/objects" / object_id[:2] / object_id[2:]

    place("a.txt").unlink()
    shutil.copy(place("b.txt"), place("a.txt"))
    with pytest.raises(OnggiError, match="git failed"):
        ends.teleport()
