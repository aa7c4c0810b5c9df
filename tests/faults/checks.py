"""What must hold once the faults are over. Each check gives what is wrong, in words."""

import contextlib
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.faults.rig import RefusedError
from tests.faults.users import FAILURES

PATIENCE = 90  # it only ends a hang
_AMOUNTS = ("Sandboxes", "CpuMillicores", "RamBytes", "PvcSizeBytes")


def lasting(check, *arguments, seconds=PATIENCE):
    """What is still wrong when the server has had its time to put things right."""
    deadline = time.monotonic() + seconds
    while (wrong := check(*arguments)) and time.monotonic() < deadline:
        time.sleep(0.3)
    return wrong


def stuck(rig, ledger):
    """With no help from a user, all comes to rest, and what was deleted goes."""
    workspaces = rig.workspaces()
    wrong = [
        f"{key} is stuck {each['status']}: {each['message']}"
        for key, each in workspaces.items()
        if each["status"] in ("starting", "deleting") or not each["settled"]
    ]
    pending = rig.store("SELECT id FROM snapshots WHERE status = 'pending'")
    wrong += [f"snapshot {key} is stuck" for (key,) in pending]
    listed = {*workspaces, *(each["id"] for each in rig.ask("GET", "/v1/snapshots")["items"])}
    entries = ledger.workspaces | ledger.snapshots
    return wrong + [
        f"{key} was deleted" for key in entries if entries[key].deleted and key in listed
    ]


def strays(rig, ledger):
    """Each workspace has one of each thing that its status calls for, and there is nothing else."""
    rows = rig.store(
        "SELECT id, sandbox_id, observed, has_volume FROM workspaces WHERE observed != 'deleted'"
    )
    wrong = [
        f"nobody asked for workspace {row[0]}" for row in rows if row[0] not in ledger.workspaces
    ]
    running = [sandbox for _, sandbox, status, _ in rows if status == "ready"]
    kept = [sandbox for _, sandbox, status, made in rows if made and status != "archived"]
    while_running, always = rig.site.holdings()
    for holdings, wanted in ((while_running, running), (always, kept)):
        for kind, found in holdings.items():
            wrong += _difference(kind, found, wanted)
    keys = [key for (key,) in rig.store("SELECT DISTINCT key FROM snapshots WHERE key != ''")]
    return wrong + _difference("object", rig.objects(), keys)


def _difference(kind, found, wanted):
    found, wanted = Counter(found), Counter(wanted)
    return [f"one {kind} too many: {each}" for each in found - wanted] + [
        f"one {kind} too few: {each}" for each in wanted - found
    ]


def over_quota(usage):
    return [
        f"{usage[f'current{each}']} {each} is over the quota"
        for each in _AMOUNTS
        if usage[f"current{each}"] > usage.get(f"max{each}", float("inf"))
    ]


def miscounted(rig, ledger):
    statuses = Counter(each["status"] for each in rig.workspaces().values())
    count, running, usage = statuses.total(), statuses["ready"], rig.usage()
    sums = (
        count,
        running * rig.site.millicores,
        running * 2**28,
        (count - statuses["archived"]) * 2**30,
    )
    wrong = [
        f"{usage[f'current{each}']} {each} are counted, and {amount} are there"
        for each, amount in zip(_AMOUNTS, sums, strict=True)
        if usage[f"current{each}"] != amount
    ]
    return wrong + over_quota(usage) + ledger.overdrawn


def breaches(rig):
    wrong = [
        f"{count} connections passed the fence" for count in [rig.forbidden.connections] if count
    ]
    return wrong if rig.permitted.connections else [*wrong, "no sandbox tried the fence"]


def losses(rig, ledger, user):
    """Wakes each workspace and forks each snapshot to read it, so the quota must have room."""

    def of_workspace(key):
        return user.missing(key, ledger.workspaces[key])

    def of_snapshot(key):
        route = f"/v1/workspaces/{(fork := str(uuid.uuid4()))}"
        rig.ask("PUT", route, json={"name": "proof", "fromSnapshot": key})
        try:
            return user.missing(fork, ledger.snapshots[key])
        finally:
            rig.ask("DELETE", f"{route}?purge=true")

    def read(job):
        try:
            return job[0](job[1])
        except FAILURES as error:
            return [f"{job[1]} cannot be read: {error}"]

    # A fork that nobody saw finish must be whole too, unless it failed for want of a source.
    for key, each in rig.workspaces().items():
        if each["status"] != "failed" and key in ledger.workspaces:
            ledger.workspaces[key].promised = True
    jobs = [(of_workspace, key) for key in ledger.kept(ledger.workspaces)]
    jobs += [(of_snapshot, key) for key in ledger.kept(ledger.snapshots)]
    with ThreadPoolExecutor(4) as threads:  # each may be one more pod on the node
        return ledger.lost + [each for found in threads.map(read, jobs) for each in found]


def leftovers(rig, ledger):
    """Purges everything, which works in every state and leaves nothing."""
    trashed = [each["id"] for each in rig.ask("GET", "/v1/trash")["items"]]
    routes = [f"/v1/workspaces/{key}?purge=true" for key in (*rig.workspaces(), *trashed)]
    routes += [f"/v1/snapshots/{each['id']}" for each in rig.ask("GET", "/v1/snapshots")["items"]]

    def delete(route):
        with contextlib.suppress(RefusedError):  # it then shows as left over
            rig.ask("DELETE", route)

    def left():
        things = [*rig.workspaces(), *rig.objects()]
        return (
            [f"{each} is left" for each in things] + strays(rig, ledger) + miscounted(rig, ledger)
        )

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(delete, routes))
    return lasting(left)
