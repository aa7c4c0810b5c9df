"""Packing and unpacking in real sandboxes."""

import contextlib
from pathlib import Path

import pytest

from onggi_controller.sandbox import snapshot_streams
from onggi_controller.settings import Settings
from onggi_controller.storage.snapshots import open_storage
from tests.local.machine import Machine
from tests.support.homes import described

FILL = """
mkdir -p shut/inner && echo kept > shut/inner/file && chmod 0 shut/inner/file shut/inner shut
ln -s /etc/passwd link && head -c 9M /dev/urandom > noise
"""


@pytest.fixture(scope="module")
def machine(network, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-s3-secret")
        machine = Machine(tmp_path_factory.mktemp("state"), network)
        machine.start("old")
        machine.start("new")
    yield machine
    machine.close()


def test_a_home_moves_to_another_sandbox_without_its_certificates_or_placeholders(machine):
    storage = open_storage(Settings.model_construct(disk_reserve=0), machine.state)
    machine.sh("old", FILL)
    machine.sh("new", "touch stray")
    login = {"host": "git.example", "user": "me", "placeholder": "old_identity"}
    identity = {"certificates": "old_identity", "variables": {"KEY": "old_identity"}}
    machine.call("old", "worker", "broker", gitLogins=[login], **identity)

    stored = machine.run(snapshot_streams.store(machine.runtime, "old", storage, "key", {"a": 1}))
    assert machine.run(snapshot_streams.restore(machine.runtime, "new", storage, "key")) == (
        stored,
        {},
    )

    old, new = (machine.runtime.folder(name).home for name in ("old", "new"))
    assert described(new) == described(old)
    assert (new / "shut").stat().st_mode & 0o777 == 0
    files = [path for path in new.rglob("*") if path.is_file() and not path.is_symlink()]
    assert not [path for path in files if b"old_identity" in path.read_bytes()]


def test_no_process_of_a_workspace_inherits_a_storage_credential(machine):
    processes = machine.processes("old")
    assert any("sidekick" in " ".join(argv) for argv in processes.values())
    for pid in processes:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            assert b"made-up-s3-secret" not in Path(f"/proc/{pid}/environ").read_bytes()
    assert "made-up-s3-secret" not in machine.sh("old", "env")
