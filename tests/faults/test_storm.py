"""The fault suite. `scripts/faults` runs it for longer; docs/reliability.md describes it."""

import os
import uuid

import pytest

from tests.faults import checks
from tests.faults.storm import Storm
from tests.faults.users import WEIGHTS
from tests.support.waiting import eventually

SEED = int(os.environ.get("ONGGI_FAULTS_SEED", "1"))
SECONDS = float(os.environ.get("ONGGI_FAULTS_SECONDS", "0"))


@pytest.mark.timeout(600 + 2 * SECONDS)
def test_nothing_is_lost_stuck_orphaned_or_let_out_under_faults(rig):
    print(f"\nseed {SEED}; the log is {rig.directory / 'log'}")
    storm = Storm(rig, SEED)
    ledger = storm.ledger
    storm.run(SECONDS)
    for name in ("faults", "acknowledged", "refused"):
        print(f"{name}: {(counts := getattr(ledger, name)).total()} {dict(sorted(counts.items()))}")

    for row in rig.store("SELECT id, sandbox_id, observed, has_volume, message FROM workspaces"):
        print(*row)  # CI keeps no log, and a stray is known only by its sandbox

    rig.note("CHECKS")
    assert checks.lasting(checks.stuck, rig, ledger) == []
    assert checks.lasting(checks.strays, rig, ledger) == []
    assert checks.miscounted(rig, ledger) == []
    rig.operator.run("admin", "quota", "set", "--count=none", "--cpu=none")
    storm.catch_up()
    assert (set(ledger.faults), set(+ledger.acknowledged)) == (set(storm.faults), set(WEIGHTS))
    rig.note("READING")
    assert checks.losses(rig, ledger, storm.user()) == []
    print(f"knocks: {rig.permitted.connections}")
    assert checks.breaches(rig) == []
    rig.note("DELETING")
    assert checks.leftovers(rig, ledger) == []
    rig.note("DONE")


@pytest.mark.sandbox
@pytest.mark.parametrize("runtime", ["local"], indirect=True)
def test_each_check_can_fail(rig):
    storm = Storm(rig, SEED)
    ledger, user = storm.ledger, storm.user()
    user.create()
    user.write()
    (workspace,) = ledger.workspaces
    route = f"/v1/workspaces/{workspace}"

    (file,) = rig.site.disk.path.glob("workspaces/*/home/ledger/*")
    file.write_bytes(b"damaged")
    assert checks.losses(rig, ledger, user) == [f"{workspace} lost {file.name}"]

    rig.ask("POST", f"{route}/egress/grants", json={"entry": rig.forbidden.name})
    eventually(lambda: rig.forbidden.connections)
    assert "passed the fence" in checks.breaches(rig)[0]

    rig.operator.run("admin", "quota", "set", "--cpu=10m")
    assert checks.miscounted(rig, ledger) == ["1000 CpuMillicores is over the quota"]

    # What a server that forgot this workspace would have left, and an object of nobody's.
    sandbox, key = file.parents[2].name, str(uuid.uuid4())
    rig.put_object(key)
    rig.store("UPDATE workspaces SET observed = 'deleted', desired = 'deleted'")
    found = checks.strays(rig, ledger)
    assert {f"one {kind} too many: {sandbox}" for kind in ("process", "folder")} < set(found)
    assert f"one object too many: {key}" in found

    # The reconciler never looks at a hibernated one, so this request is never met.
    rig.store(
        "UPDATE workspaces SET observed = 'hibernated', desired = 'hibernated', archiving = 'x' "
        f"WHERE id = '{workspace}'"
    )
    assert "is stuck" in checks.stuck(rig, ledger)[0]
    rig.ask("DELETE", f"{route}?purge=true")
