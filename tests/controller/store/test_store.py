"""The store's queries, on both databases and under races between replicas."""

import asyncio
import json
import time
import uuid
from types import SimpleNamespace

import pytest

from onggi_controller.errors import NoRoomError
from onggi_controller.reconciler.lease import Leaseholder
from onggi_controller.store import (
    accounts,
    activity,
    egress_log,
    leases,
    organizations,
    ownership,
    quotas,
    roles,
    run_mirror,
    runs,
    sandboxes,
    sessions,
    shares,
    sign_ins,
    trash,
    usage,
    warm_pool,
    workspaces,
)
from onggi_controller.store.run_events import RunReport
from onggi_schema.api.runs import NewRun
from tests.controller.replicas import LARGE, ON_POSTGRES, SMALL


def test_concurrent_creates_get_distinct_names(store):
    names = {each.name for each in store.race(store.user(), 8)}
    assert names == {"app", *(f"app-{n}" for n in range(2, 9))}


@pytest.mark.parametrize("name", ["App", "50%_/", "김치", "x" * 255], ids=lambda name: name[:5])
def test_a_name_that_is_taken_in_any_case_is_numbered(store, name):
    owner = store.user()
    names = [store.create(owner, each).name for each in (name, name.lower(), name)]
    assert names == [name, f"{name.lower()[:240]}-2", f"{name[:240]}-3"]
    assert store.create(store.user("colleague"), name).name == name


def test_a_reference_is_an_id_then_a_name_then_a_prefix(store):
    owner = store.user()
    first = store.create(owner, "ab", workspace_id="aa000000-0000-4000-8000-000000000000")
    second = store.create(owner, "Other", workspace_id="ab000000-0000-4000-8000-000000000000")

    def meant(reference):
        return [each.id for each in store.do(workspaces.matching, owner, reference)]

    assert meant("ab") == meant("aa") == meant(first.id.upper()) == [first.id]
    assert meant("other") == meant("ab0") == [second.id]
    assert meant("a") == [first.id, second.id]
    assert meant("%") == meant("_") == meant("' OR 1=1 --") == []


def test_a_pass_cannot_overwrite_what_the_owner_asked_meanwhile(store):
    seen = store.create(store.user())
    store.do(trash.purge, seen.id, seen.owner_id)
    with pytest.raises(sandboxes.OvertakenError):
        store.do(sandboxes.record, seen, observed="ready")


@pytest.mark.parametrize("scope", ["quota", "user_quota"])
@pytest.mark.parametrize(
    "limit",
    [{"count": 3}, {"cpu_millicores": 399}, {"memory_bytes": 3 * 2**30}, {"disk_bytes": 3 * 2**32}],
)
def test_a_quota_holds_under_concurrent_creates(store, scope, limit):
    first, colleague, outsider = store.user(), store.user("colleague"), store.user("x", "other")
    store.do(lambda db: setattr(organizations.named(db, "default"), scope, limit))
    assert len(store.race(first, 8)) == 3
    assert len(store.race(colleague, 4)) == {"quota": 0, "user_quota": 3}[scope]
    assert len(store.race(outsider, 4)) == 4


def test_a_sleeping_workspace_frees_its_memory_and_wakes_only_within_quota(store):
    owner = store.user()
    store.do(
        lambda db: setattr(organizations.named(db, "default"), "quota", {"memory_bytes": 2**30})
    )
    asleep = store.create(owner)
    store.do(workspaces.hibernate_all, "")
    awake = store.create(owner)
    with pytest.raises(NoRoomError, match="your organization uses 1Gi of 1Gi memory"):
        store.do(workspaces.wake, asleep.id)
    store.do(trash.purge, awake.id, owner)
    assert store.do(workspaces.wake, asleep.id).status == "starting"


def test_an_idle_workspace_is_hibernated_then_archived_then_deleted(store):
    made = store.create(store.user())
    store.observe(made.sandbox_id, observed="ready", has_volume=True)
    (seen,) = store.do(activity.awake)
    store.do(activity.set_holds, made.id, ["typing"])
    assert store.do(activity.use, made.id).held_awake_by == ["typing"]
    store.do(activity.hibernate_if_unused, seen, "Idle.")
    (seen,) = store.do(activity.awake)
    store.do(activity.hibernate_if_unused, seen, "Idle.")
    assert store.do(activity.awake) == []

    before = time.time() - 1
    store.observe(made.sandbox_id, observed="hibernated")
    after = time.time() + 1
    assert store.do(activity.due_for_archive, before, 10) == []
    assert store.do(activity.delete_asleep, before, 10) == []
    assert [each.id for each in store.do(activity.due_for_archive, after, 10)] == [made.id]
    assert store.do(activity.delete_asleep, after, 10) == [made.sandbox_id]


def test_the_largest_sizes_add_up(store):
    owner = store.user()
    for _ in range(2):
        store.create(owner, shape=LARGE)
    assert store.do(quotas.usage_and_limits, owner)[0][0]["disk_bytes"] == 2 * LARGE.disk_bytes


def test_a_warm_sandbox_is_claimed_once_and_never_returns(store):
    owner = store.user()
    *warm, unready = store.do(warm_pool.replenish, {SMALL: 4}, "one")
    for each in warm:
        store.observe(each, observed="ready")
    assert store.do(warm_pool.replenish, {SMALL: 4}, "one") == []
    assert store.create(owner, shape=LARGE).sandbox_id not in warm

    made = store.race(owner, 8)
    assert len({each.sandbox_id for each in made}) == 8
    assert {each.sandbox_id for each in made if each.has_volume} == set(warm)
    assert unready not in {each.sandbox_id for each in made}
    for each in made:
        store.do(trash.purge, each.id, owner)
    fresh = store.do(warm_pool.replenish, {SMALL: 4}, "one")
    assert (len(fresh), set(fresh) & set(warm)) == (3, set())


def test_outdated_failed_and_surplus_warm_sandboxes_are_retired(store):
    failed, kept, surplus, other = store.do(warm_pool.replenish, {SMALL: 3, LARGE: 1}, "one")
    store.observe(failed, observed="failed")
    assert store.do(warm_pool.replenish, {SMALL: 1}, "one") == [failed, surplus, other]
    retired, new = store.do(warm_pool.replenish, {SMALL: 1}, "two")
    assert retired == kept
    for each in (failed, kept, surplus, other):
        store.observe(each, observed="deleted")
    assert [each.sandbox_id for each in store.do(sandboxes.existing)] == [new]


def test_a_lease_has_one_holder_until_it_is_released_or_runs_out(store):
    assert store.do(leases.take, "box", "first", 600)
    assert not store.do(leases.take, "box", "second", 600)
    store.do(leases.release, "box", "second")
    assert not store.do(leases.take, "box", "second", 600)
    assert store.do(leases.take, "box", "first", -1)
    assert store.do(leases.take, "box", "second", 600)


@pytest.mark.parametrize("store", [ON_POSTGRES], indirect=True)
def test_a_pass_ends_when_the_database_does_and_work_goes_on_when_it_is_back(store, postgres):
    async def outage():
        async with Leaseholder(store.stores[0], seconds=3).holding("box") as held:
            async with Leaseholder(store.stores[1]).holding("box") as also_held:
                assert (held, also_held) == (True, False)
            postgres.stop()
            await asyncio.Event().wait()

    with pytest.raises(TimeoutError):  # its lease ran out
        asyncio.run(outage())
    postgres.start()
    assert store.create(store.user()).status == "starting"


def test_the_egress_log_is_bounded_and_two_replicas_store_each_entry_once(store):
    workspace = store.create(owner := store.user())

    def append(replica, ports):
        refused = {"host": "a.test", "allowed": False, "reason": "not-listed"}
        marked = {f"m{n}": refused | {"port": n} for n in ports}
        return replica.write(egress_log.append, workspace.id, marked)

    async def overlapping():
        await append(store.stores[0], range(5000))
        await asyncio.gather(*map(append, store.stores, (range(4990, 5010), range(4995, 5020))))

    asyncio.run(overlapping())
    kept = store.do(egress_log.newest, workspace.id, 10**6)
    assert [row.entry["port"] for row in kept] == list(range(20, 5020))
    assert store.do(workspaces.get, workspace.id).blocked[0]["port"] == 5019
    assert len(store.do(egress_log.newest, workspace.id, 10**6, after=kept[-3].number)) == 2
    doomed = store.do(trash.purge, workspace.id, owner)
    store.do(sandboxes.record, doomed, observed="deleted")
    asyncio.run(append(store.stores[1], [9999]))
    assert store.do(egress_log.newest, workspace.id, 1) == []


def test_sandbox_hours_are_the_time_that_it_really_ran(store, monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(usage, "time", SimpleNamespace(time=lambda: clock.now))
    (warm,) = store.do(warm_pool.replenish, {SMALL: 1}, "one")
    store.observe(warm, observed="ready", proven_instance="a")

    def seconds_after(passed, since=0):
        clock.now += passed
        return sum(total.seconds for *_, total in store.do(usage.totals, "user", since, None))

    assert seconds_after(500) == 0  # nobody pays for a warm sandbox
    box = store.create(store.user()).sandbox_id
    store.observe(box, observed="ready")
    assert seconds_after(10) == 10
    assert seconds_after(3590) == 0  # no controller has seen it since
    store.do(usage.confirm, {box: "a"})
    assert (seconds_after(0), seconds_after(0, since=clock.now - 60)) == (3600, 60)
    clock.now += 7200  # it dies unwatched
    store.observe(box, observed="starting", proven_instance="")
    store.do(usage.confirm, {box: "a"})
    store.observe(box, observed="ready", proven_instance="b")
    assert seconds_after(20) == 3620
    store.observe(box, observed="hibernated", proven_instance="")
    assert seconds_after(9000) == 3620
    store.observe(box, observed="starting")
    store.observe(box, observed="ready", proven_instance="c")
    clock.now += 5
    store.observe(box, observed="deleted")
    assert (seconds_after(30), seconds_after(0, since=clock.now)) == (3625, 0)


def test_two_replicas_store_a_run_once_and_total_it_by_tag(store):
    owner, odd = store.user(), {'a"b': "50%_\\"}
    workspace = store.do(workspaces.change, store.create(owner).id, tags={"team": "x"})
    wanted = NewRun(workspace=workspace.id, prompt="go", command=["true"], tags=odd)
    run = store.do(runs.add, str(uuid.uuid4()), owner, wanted, 60)
    state = {"status": "complete", "reason": "a\0b", "turns": 1, "tokens": 10**12, "events": 1}
    event = {"time": 1.0, "turn": 1, "type": "message", "text": "\0\ud800"}
    report = RunReport.model_validate({"state": state, "events": [event]})

    async def both():
        return await asyncio.gather(
            *(s.write(run_mirror.record, run, report) for s in store.stores)
        )

    (recorded,) = filter(None, asyncio.run(both()))
    for patch in (b"\0first", b"late"):
        store.do(run_mirror.finish, recorded, report.state, patch, "")
    ended, lines = store.do(runs.log, run.id, 0)
    assert (ended.status, [json.loads(line)["text"] for line in lines]) == ("complete", ["\0?"])
    assert store.do(runs.patch, run.id) == b"\0first"
    for tags, count in (([*odd.items()], 1), ([('a"b', "50%")], 0)):
        assert len(store.do(runs.page, owner, None, tags, 0, 10)[0]) == count
    by_tag = {key: total.tokens for _, key, total in store.do(usage.totals, "tag", 0, owner)}
    assert by_tag == {'a"b:50%_\\': 10**12, "team:x": 10**12}
    assert store.do(usage.totals, "tag", 0, store.user("colleague")) == []
    assert store.do(usage.totals, "tag", 2**33, owner) == []


def test_workspaces_with_acp_sessions_are_found_once_each(store):
    owner = store.user()
    first, second = store.create(owner).id, store.create(owner).id
    for workspace, name, mode in ((first, "a", "ACP"), (first, "b", "ACP"), (second, "c", "PTY")):
        store.do(sessions.add, workspace, name, {"agent_mode": mode, "cwd": "/"})
    assert store.do(sessions.workspaces_with_acp) == [first]


def test_claims_lapse_when_a_workspace_changes_hands(store):
    old, heir = (store.do(accounts.create_key, name, "default")[1] for name in ("old", "heir"))
    workspace = store.create(old.user_id)
    store.do(shares.put, workspace.id, old.user_id, "heir", True)
    assert [each.id for each in store.do(workspaces.matching, heir.user_id, "old/app")] == [
        workspace.id
    ]
    claims = [roles.Claim(key.id, key.user_id, workspace.id, "guest") for key in (old, heir)]
    assert list(store.do(roles.lapsed, claims)) == claims[1:]
    store.do(ownership.transfer, workspace.id, old.user_id, "heir")
    assert list(store.do(roles.lapsed, claims)) == claims[:1]


def test_a_link_signs_in_once_however_many_replicas_race_for_it(store):
    code = store.do(sign_ins.new_code, store.user(), None)

    async def race():
        replicas = enumerate(store.stores * 4)
        tries = (each.write(sign_ins.session_by_code, code, f"key-{n}") for n, each in replicas)
        return await asyncio.gather(*tries)

    assert sum(session is not None for session in asyncio.run(race())) == 1
