"""The store goes back to an older state, or is lost. No volume or snapshot goes with it."""

import contextlib
import json
import subprocess
from pathlib import Path

import pytest

from tests.faults import checks
from tests.faults.ledger import Entry
from tests.faults.storm import Storm
from tests.support.controllers import kill_controller
from tests.support.laptop import Laptop
from tests.support.repositories import make_repository
from tests.support.waiting import eventually


@contextlib.contextmanager
def forgotten_by_the_store(rig):
    programs, dump = max(Path("/usr/lib/postgresql").glob("*/bin")), rig.directory / "store.dump"
    database = f"--dbname={rig.postgres.url}"
    subprocess.run([programs / "pg_dump", "--format=custom", database, "-f", dump], check=True)
    yield
    rig.kill_server()
    restore = [programs / "pg_restore", "--clean", "--single-transaction", database, dump]
    subprocess.run(restore, check=True)
    rig.start_server()


def test_what_is_newer_than_a_dump_is_kept_and_can_be_adopted(rig):
    storm = Storm(rig, seed=1)
    ledger, user = storm.ledger, storm.user()
    with forgotten_by_the_store(rig):
        for step in (user.create, user.write, user.snapshot):
            step()
        assert rig.admin("unknown", "list", "--json") == []
    ((workspace, written),) = ledger.workspaces.items()
    assert rig.workspaces() == {}
    unknown = rig.admin("unknown", "list", "--json")
    assert [(each["kind"], each["workspace"], each["owner_when_packed"]) for each in unknown] == [
        ("volume", workspace, ""),
        ("snapshot", workspace, "user"),
    ]

    # An adopted volume gets these, and the built-in ones would not fit the quota.
    rig.operator.run("admin", "org", "defaults", "-", input=json.dumps(rig.spec))
    adopted, snapshot = (
        rig.operator.run("admin", "unknown", "adopt", each["id"], "--user=user").stdout.strip()
        for each in unknown
    )
    assert (adopted, rig.admin("unknown", "list", "--json")) == (workspace, [])
    eventually(lambda: rig.workspaces()[workspace]["status"] == "hibernated")
    ledger.snapshots = {snapshot: Entry(written.files, promised=True)}
    assert checks.losses(rig, ledger, user) == []
    assert checks.leftovers(rig, ledger) == []


def test_a_workspace_that_was_woken_since_a_dump_is_stopped_and_keeps_its_files(rig):
    storm = Storm(rig, seed=1)
    ledger, user = storm.ledger, storm.user()
    user.create()
    user.hibernate()
    with forgotten_by_the_store(rig):
        user.write()
    assert checks.lasting(checks.strays, rig, ledger) == []
    assert [each["status"] for each in rig.workspaces().values()] == ["hibernated"]
    assert checks.losses(rig, ledger, user) == []
    assert checks.leftovers(rig, ledger) == []


@pytest.mark.sandbox
def test_an_older_sqlite_store_never_takes_a_used_volume_for_a_warm_one(local_network, tmp_path):
    laptop = Laptop(tmp_path, local_network, {"ONGGI_WARM_POOL": '[{"count": 1}]'})

    def stored():
        return laptop.json("admin", "workspace", "list")

    try:
        laptop.run("remote-sessions")
        (warm,) = eventually(lambda: [each for each in stored() if each["status"] == "ready"])
        laptop.run("admin", "store", "backup", "old.sqlite")
        workspace = laptop.teleport(make_repository(laptop.home / "jar"))["workspace"]
        assert {each["id"]: each["sandbox"] for each in stored()}[workspace] == warm["sandbox"]
        laptop.sh(workspace, "echo newer > ~/work")
        running = laptop.run("admin", "store", "restore", "old.sqlite", status=None)
        assert (running.returncode != 0, "stop it first" in running.stderr) == (True, True)

        kill_controller(laptop)
        laptop.run("admin", "store", "restore", "old.sqlite")
        # With no pool, the server deletes every sandbox that it takes for a warm one.
        del laptop.env["ONGGI_WARM_POOL"]
        assert laptop.workspaces() == {}
        unknown = {
            each["workspace"]: each["id"] for each in laptop.json("admin", "unknown", "list")
        }
        assert unknown[workspace] == warm["sandbox"]
        for each in unknown.values():
            laptop.run("admin", "unknown", "adopt", each, "--user=local")
        again = laptop.run("admin", "unknown", "adopt", warm["sandbox"], "--user=local", status=1)
        assert "already has a record" in again.stderr
        assert laptop.run("exec", workspace, "--", "cat", "work").stdout == "newer\n"
    finally:
        laptop.close()
