import pytest

from onggi_controller.runtimes.interface import Observation, State
from onggi_controller.runtimes.kubernetes.statuses import explain_wait, read_pod

RUNS = {"running": {}}
WAITS = {"waiting": {"reason": "PodInitializing"}}
BACKS_OFF = {"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 20s"}}


def ended(code, seconds=1, **more):
    times = {"startedAt": "2026-01-01T00:00:00Z", "finishedAt": f"2026-01-01T00:00:{seconds:02}Z"}
    return {"terminated": {"exitCode": code, **times, **more}}


def pod(phase="Running", fence=None, sidekick=RUNS, workspace=RUNS, restarts=0, last=None, **more):
    def container(name, state, **history):
        return {"name": name, "image": "i:1", "state": state, "restartCount": 0} | history

    status = {
        "phase": phase,
        "podIP": "10.1.0.5",
        "initContainerStatuses": [
            container("fence", fence or ended(0)),
            container("sidekick", sidekick, restartCount=restarts, lastState=last or {}),
        ],
        "containerStatuses": [container("workspace", workspace)],
    }
    return {"metadata": {"uid": "u1"}, "status": status | more}


def unplaced(*conditions):
    return {"metadata": {"uid": "u1"}, "status": {"phase": "Pending", "conditions": conditions}}


def deleted(pod):
    return pod | {"metadata": {"uid": "u1", "deletionTimestamp": "2026-01-01T00:00:00Z"}}


NO_ROOM = {"type": "PodScheduled", "status": "False", "message": "1 Insufficient cpu."}
DRAINED = {"type": "DisruptionTarget", "status": "True", "message": "Eviction API: evicting"}
CASES = {
    "running": (pod(), State.RUNNING, ""),
    "new": (unplaced(), State.STARTING, ""),
    "initializing": (pod("Pending", workspace=WAITS), State.STARTING, ""),
    "unschedulable": (
        unplaced(NO_ROOM),
        State.STARTING,
        "its pod cannot be scheduled: 1 Insufficient cpu.",
    ),
    "bad image": (
        pod("Pending", workspace={"waiting": {"reason": "ErrImagePull", "message": "not found"}}),
        State.STARTING,
        "the image i:1 cannot be pulled: not found",
    ),
    "failing fence": (
        pod("Failed", ended(1, message="nft:\n  not supported\n"), WAITS, WAITS),
        State.STOPPED,
        "its fence container ended with status 1: nft: not supported",
    ),
    "out of memory, while the sidekick still runs": (
        pod(workspace=ended(137, reason="OOMKilled")),
        State.STOPPED,
        "it ran out of memory and was killed; ask for more with `resources.memory`",
    ),
    "evicted by its node": (
        pod("Failed", workspace=ended(137), reason="Evicted", message="The node was low on disk."),
        State.STOPPED,
        "its pod was evicted: The node was low on disk.",
    ),
    "being drained": (
        deleted(pod(conditions=[DRAINED])),
        State.STARTING,
        "its pod was evicted: Eviction API: evicting; waiting for it to stop",
    ),
    "ended but not yet gone": (
        deleted(pod("Failed", workspace=ended(137))),
        State.STARTING,
        "its pod was deleted; waiting for it to stop",
    ),
    "a sidekick's first crash": (pod(sidekick=ended(1)), State.RUNNING, ""),
    "a sidekick that came back each time": (
        pod(sidekick=BACKS_OFF, restarts=7, last=ended(137, seconds=50)),
        State.RUNNING,
        "",
    ),
    "a sidekick that cannot come back": (
        pod(sidekick=BACKS_OFF, restarts=2, last=ended(1, message="address in use")),
        State.STOPPED,
        "its sidekick container ended with status 1: address in use",
    ),
}


@pytest.mark.parametrize(("given", "state", "reason"), CASES.values(), ids=CASES)
def test_a_status_is_read(given, state, reason):
    assert read_pod(given) == Observation(state, reason, "u1")


def test_a_workspaces_last_words_are_cut_to_their_end():
    reason = read_pod(pod(workspace=ended(1, message="x" * 4000 + " the cause"))).reason
    assert reason.endswith("the cause")
    assert len(reason) < 700


def event(uid, kind, message, second=0):
    about = {"involvedObject": {"uid": uid}, "lastTimestamp": f"2026-01-01T00:00:{second:02}Z"}
    return about | {"type": kind, "message": message}


def test_events_explain_a_wait_that_the_status_does_not():
    unbound, bound = (
        {"metadata": {"uid": "c1"}, "status": {"phase": phase}} for phase in ("Pending", "Bound")
    )
    waiting = [event("c1", "Normal", "no provisioner yet", 2), event("c1", "Normal", "older", 1)]
    failed = [event("c1", "Warning", "no such class"), *waiting]
    assert explain_wait(unplaced(), unbound, waiting) == (
        "its volume is not bound yet: no provisioner yet"
    )
    assert explain_wait(unplaced(NO_ROOM), unbound, waiting).endswith("Insufficient cpu.")
    assert explain_wait(unplaced(NO_ROOM), unbound, failed) == (
        "its volume cannot be made: no such class"
    )
    mounting = pod("Pending", WAITS, WAITS, WAITS)
    stale = [*failed, event("an earlier pod", "Warning", "long past", 9)]
    assert explain_wait(mounting, bound, stale) == ""
    assert explain_wait(mounting, bound, [*stale, event("u1", "Warning", "Multi-Attach")]) == (
        "its pod cannot start yet: Multi-Attach"
    )
