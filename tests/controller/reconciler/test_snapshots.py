"""What snapshots, forks and archives promise their owners, over scripted sandboxes."""

import asyncio
import contextlib
import functools
import uuid

import pytest

from onggi_controller.errors import ConflictError, NoRoomError, NotFoundError, RefusedError
from onggi_controller.reconciler.scheduler import Reconciler
from onggi_controller.services import channels
from onggi_controller.services.context import Context
from onggi_controller.services.snapshots import receive
from onggi_controller.settings import Settings
from onggi_controller.storage.manifest import Sealer
from onggi_controller.store import (
    audit,
    forks,
    grants,
    quotas,
    secrets,
    sessions,
    snapshot_attempts,
    snapshots,
    workspaces,
)
from onggi_controller.store.tables import User
from onggi_schema.api.secrets import NewSecret
from onggi_schema.api.sessions import SessionRequest
from tests.controller.scripted import Rig


@pytest.fixture
def rig(tmp_path):
    with contextlib.closing((rig := Rig(tmp_path)).store):
        yield rig


def in_a_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(test(**fixtures))

    return run


def set_secret(rig, name, workspace_id=None):
    wanted = NewSecret(value=f"value-of-{name}", hosts=["api.test"])
    return rig.do(secrets.put, rig.user, workspace_id, name, wanted, rig.vault.seal)[0]


def damage(path):
    path.write_bytes(path.read_bytes().replace(b"the files", b"the flies"))


def upload(rig, **changes):
    metadata = {"workspace_id": str(uuid.uuid4()), "workspace_name": "far", "template": {}}
    sealer = Sealer(metadata | {"directory": None, "sessions": []} | changes)
    sealer.add(b"far files")

    async def chunks():
        yield sealer.head + b"far files" + sealer.seal()

    return receive(rig, str(uuid.uuid4()), rig.user, None, chunks())


def tab(name="main", **request):
    times = {"started_at": 1, "last_activity_at": 1, "finished_at": None}
    states = {"exit_code": None, "out_of_memory": False, "agent_running": None}
    return {"name": name, "request": request} | times | states


@in_a_loop
async def test_a_snapshot_is_its_owners_alone(rig):
    source, stranger = await rig.workspace(), rig.new_user("stranger")
    snapshot = rig.snapshot(source)
    await rig.settle()
    assert rig.do(snapshots.listed, stranger) == []
    for attempt in (
        lambda: rig.snapshot(source, stranger),
        lambda: rig.fork(stranger, from_workspace=source.id),
        lambda: rig.fork(stranger, from_snapshot=snapshot.id),
        lambda: rig.do(snapshots.find, stranger, snapshot.id),
        lambda: rig.do(snapshots.find, stranger, snapshot.name),
        lambda: rig.do(snapshots.export, snapshot.id, stranger),
        lambda: rig.do(snapshots.delete, snapshot.id, stranger),
    ):
        with pytest.raises(NotFoundError):
            attempt()
    for user in (stranger, rig.user):
        with pytest.raises(ConflictError):
            rig.do(snapshots.begin_import, snapshot.id, user)


@in_a_loop
async def test_deleting_a_snapshot_costs_no_fork_or_archive_its_files(rig):
    archived = await rig.workspace("archived")
    with pytest.raises(NotFoundError):
        rig.do(snapshots.delete, archived.restore_from, rig.user)
    snapshot = rig.snapshot(archived)
    fork = rig.fork(from_snapshot=snapshot.id)
    rig.do(snapshots.delete, snapshot.id, rig.user)
    await rig.settle()
    assert rig.row(archived).status == "archived"
    rig.do(workspaces.wake, archived.id)
    await rig.settle()
    assert rig.home(fork) == rig.home(archived) == b"the files"
    assert [event.action for event in rig.do(audit.newest, 99, archived.id)] == [
        *("workspace.hibernate", "workspace.archive", "workspace.archived"),
        *("snapshot.create", "snapshot.delete", "workspace.restored"),
    ]
    await rig.clear()


@in_a_loop
async def test_a_fork_gets_no_secret_or_way_out_until_restored_and_installs_nothing(rig):
    source = await rig.workspace()
    spec = {"dependencies": ["node@22"], "egressPolicy": {"allowed": ["api.test:443"]}}
    rig.do(workspaces.change, source.id, spec=spec)
    set_secret(rig, "OWN", source.id)
    rig.do(workspaces.hibernate, source.id, "Asked.")
    await rig.settle()
    rig.runtime.calls.clear()
    fork = rig.fork(from_workspace=source.id)
    await rig.settle()
    calls = rig.runtime.calls
    sealed = [told for _, name, told in calls if name in ("pack_home", "unpack_home")]
    assert [(told["secrets"], told["policy"]["allowed"]) for told in sealed] == [([], [])] * 2
    assert not any(name == "install" or (told and told["installUntil"]) for _, name, told in calls)
    assert [each["value"] for each in rig.runtime.told[fork.sandbox_id]["secrets"]] == [
        "value-of-OWN"
    ]


@in_a_loop
async def test_a_fork_has_the_grants_and_secrets_that_its_source_still_has(rig):
    source = await rig.workspace()
    set_secret(rig, "OWN", source.id)
    set_secret(rig, "UNLENT")
    for name in ("LENT", "TAKEN_BACK"):
        rig.do(secrets.allow, rig.user, source.id, name, set_secret(rig, name).hosts)
    for entry in ("kept.test:443", "revoked.test:443"):
        rig.do(grants.add, source.id, rig.user, entry)
    rig.do(sessions.add, source.id, "main", SessionRequest(cwd="/app").model_dump(mode="json"))
    snapshot = rig.snapshot(source)
    await rig.settle()
    assert not any(b"value-of" in path.read_bytes() for path in rig.objects())
    rig.do(secrets.withhold, rig.user, source.id, "TAKEN_BACK")
    rig.do(grants.remove, source.id, rig.user, "revoked.test:443")

    fork = rig.fork(from_snapshot=snapshot.id)
    rig.delete(source)
    orphan = rig.fork(from_snapshot=snapshot.id)
    await rig.settle()
    assert [each.name for each in rig.do(secrets.in_workspace, fork)] == ["LENT", "OWN"]
    assert (fork.grants, fork.directory) == (["kept.test:443"], "/app")
    assert [each.name for each in rig.do(sessions.of, [fork.id])] == ["main"]
    assert (rig.do(secrets.in_workspace, orphan), rig.row(orphan).grants) == ([], [])
    assert rig.home(orphan) == b"the files"


@in_a_loop
async def test_a_damaged_archive_is_refused_before_any_unpack_and_kept_for_another_try(rig):
    workspace = await rig.workspace("archived")
    (path,) = rig.objects()
    whole = path.read_bytes()
    damage(path)
    rig.do(workspaces.wake, workspace.id)
    await rig.settle()
    failed = rig.row(workspace)
    assert (failed.status, "damaged" in failed.message) == ("failed", True)
    assert "unpack_home" not in [name for _, name, _ in rig.runtime.calls]
    assert (rig.objects(), rig.runtime.running) == ({path}, {})
    path.write_bytes(whole)
    rig.do(workspaces.wake, workspace.id)
    await rig.settle()
    assert (rig.row(workspace).status, rig.home(workspace)) == ("ready", b"the files")


@in_a_loop
async def test_a_volume_stays_if_its_archive_does_not_read_back(rig):
    workspace, write = await rig.workspace(), rig.storage.write

    async def write_badly(key, chunks):
        await write(key, chunks)
        damage(*rig.objects())

    rig.storage.write = write_badly
    rig.do(snapshots.archive, workspace.id, None)
    await rig.settle()
    kept = rig.row(workspace)
    assert (kept.status, rig.home(kept), rig.objects()) == ("hibernated", b"the files", set())
    assert kept.message.startswith("Not archived: the snapshot is damaged")
    assert not rig.do(snapshots.archive, kept.id, kept.generation).archiving  # not at once, unasked
    rig.storage.write = write
    rig.do(snapshots.archive, kept.id, None)
    await rig.settle()
    assert rig.row(kept).status == "archived"


@in_a_loop
async def test_a_caller_who_last_saw_it_ready_cancels_the_archiving_and_does_not_slip_in(rig):
    seen = await rig.workspace()
    rig.do(snapshots.archive, seen.id, None)
    while rig.row(seen).proven_instance in ("", seen.proven_instance):
        await rig.converger.converge(seen.sandbox_id)
    assert rig.row(seen).status == "hibernated"
    reconciler = Reconciler(rig.converger)
    context = Context(rig.store, rig.runtime, reconciler, None, Settings(), rig.vault)
    (await channels.connect(context, seen, "worker")).close()
    await reconciler.close()
    assert (rig.row(seen).status, rig.row(seen).archiving) == ("ready", "")


@in_a_loop
async def test_a_storage_outage_fails_only_the_copies_and_a_fork_can_be_retried(rig):
    source = await rig.workspace()
    rig.storage_is_down = True
    snapshot, fork = rig.snapshot(source), rig.fork(from_workspace=source.id)
    await rig.settle()
    assert rig.do(snapshots.find, rig.user, snapshot.id).message == "the storage is down"
    assert rig.do(snapshots.listed, rig.user) == []
    assert (rig.row(fork).status, "is down" in rig.row(fork).message) == ("failed", True)
    assert rig.row(source).proven_instance == source.proven_instance
    rig.storage_is_down = False
    rig.do(forks.retry, fork.id)
    rig.do(workspaces.wake, fork.id)
    await rig.settle()
    assert rig.home(fork) == b"the files"
    await rig.clear()


@in_a_loop
async def test_an_archived_workspace_frees_its_disk_and_needs_room_to_wake(rig):
    rig.do(lambda db: setattr(db.get(User, rig.user), "quota", {"disk_bytes": 2**30}))
    archived = await rig.workspace("archived")
    used = rig.do(quotas.usage_and_limits, rig.user)[1][0]
    assert used == {"count": 1, "cpu_millicores": 0, "memory_bytes": 0, "disk_bytes": 0}
    await rig.workspace()
    with pytest.raises(NoRoomError, match="disk"):
        rig.do(workspaces.wake, archived.id)
    with pytest.raises(NoRoomError, match="disk"):
        rig.fork(from_workspace=archived.id)
    assert rig.row(archived).status == "archived"


@in_a_loop
async def test_a_user_has_a_limited_number_of_snapshots_with_distinct_names(rig):
    source = await rig.workspace("archived")
    made = [rig.snapshot(source) for _ in range(snapshots.MAX_SNAPSHOTS)]
    assert len({each.name for each in made}) == snapshots.MAX_SNAPSHOTS
    with pytest.raises(NoRoomError, match="100 snapshots"):
        rig.snapshot(source)
    with pytest.raises(NoRoomError, match="100 snapshots"):
        await upload(rig)
    assert rig.do(snapshots.take, made[0].id, rig.user, source.id, None).name == made[0].name


@in_a_loop
async def test_an_import_gains_nothing_by_what_it_claims(rig):
    victim = await rig.workspace()
    set_secret(rig, "OWN", victim.id)
    rig.do(grants.add, victim.id, rig.user, "granted.test:443")
    claims = {"grants": ["open.test:443"], "sessions": [tab(model_hosts=["open.test"])]}
    fork = rig.fork(from_snapshot=(await upload(rig, workspace_id=victim.id, **claims)).id)
    await rig.settle()
    told = rig.runtime.told[fork.sandbox_id]
    assert (told["secrets"], told["grants"], told["modelHosts"]) == ([], [], [])
    assert rig.home(fork) == b"far files"


@in_a_loop
async def test_an_import_with_a_malformed_description_is_refused_and_removed(rig):
    for changes in (
        {"template": {"resources": {"cpu": "lots"}}},
        {"template": []},
        {"directory": "relative"},
        {"workspace_name": "\x1b[2J"},
        {"workspace_name": "\ud800"},
        {"sessions": [tab("../up")]},
        {"sessions": [tab(), tab()]},
        {"sessions": [tab() | {"started_at": float("nan")}]},
    ):
        with pytest.raises(RefusedError, match="snapshot"):
            await upload(rig, **changes)
    await rig.clear()


@in_a_loop
async def test_an_import_whose_replica_died_is_removed(rig, monkeypatch):
    async def chunks():
        yield b"whole, but never recorded"

    begun = rig.do(snapshots.begin_import, str(uuid.uuid4()), rig.user)
    await rig.storage.write(begun.key, chunks())
    await rig.settle()
    assert len(rig.objects()) == 1
    monkeypatch.setattr(snapshot_attempts, "ABANDONED_SECONDS", -1)
    await rig.clear()
