"""What a pod's status means for its sandbox, in words for the owner. No I/O."""

from datetime import datetime

from onggi_controller.runtimes.interface import Observation, State
from onggi_controller.runtimes.kubernetes.manifests import Manifest

_MAX_QUOTE_LENGTH = 600
_ORDINARY_WAITS = {"ContainerCreating", "PodInitializing"}
_IMAGE_WAITS = {"ErrImagePull", "ErrImageNeverPull", "ImagePullBackOff", "InvalidImageName"}
# A sidekick that still exits this soon after this many restarts will not recover in this pod.
_HOPELESS_RESTARTS, _HOPELESS_SECONDS = 2, 10


def read_pod(pod: Manifest) -> Observation:
    status, instance = pod.get("status", {}), pod["metadata"]["uid"]
    containers = {
        each["name"]: each
        for each in (*status.get("initContainerStatuses", []), *status.get("containerStatuses", []))
    }
    if "deletionTimestamp" in pod["metadata"]:
        # Not STOPPED: until the pod is gone, its programs may still be writing to the volume.
        cause = _disruption(status) or "its pod was deleted"
        return Observation(State.STARTING, f"{cause}; waiting for it to stop", instance)
    if ending := _ending(status, containers):
        return Observation(State.STOPPED, ending, instance)
    if "running" in containers.get("workspace", {}).get("state", {}) and status.get("podIP"):
        return Observation(State.RUNNING, instance=instance)
    return Observation(State.STARTING, _obstacle(status, containers), instance)


def explain_wait(pod: Manifest, claim: Manifest, events: list[Manifest]) -> str:
    """Says why a pod is slow to start. Problems with volumes and mounts show only in events."""
    reason = read_pod(pod).reason
    if claim["status"]["phase"] != "Bound":
        about_claim = _about(claim, events)
        if warning := _latest_warning(about_claim):
            return _quote("its volume cannot be made", warning)
        if not reason:
            return _quote("its volume is not bound yet", _latest(about_claim))
    if not reason and (warning := _latest_warning(_about(pod, events))):
        return _quote("its pod cannot start yet", warning)
    return reason


def explain_refusal(what: str, message: str) -> str:
    if "violates PodSecurity" in message:
        return _quote(
            "Pod Security refused its pod; the operator must label the sandbox namespace "
            "pod-security.kubernetes.io/enforce=privileged",
            message,
        )
    if "exceeded quota" in message:
        return _quote(
            f"the cluster's quota has no room for its {what}; "
            "ask for less, or delete another workspace",
            message,
        )
    return _quote(f"the cluster refused its {what}", message)


def _ending(status: Manifest, containers: dict[str, Manifest]) -> str:
    over = status.get("phase") in ("Failed", "Succeeded")
    if over and (disruption := _disruption(status)):
        return disruption
    for name, container in containers.items():
        end = container.get("state", {}).get("terminated")
        if end and name != "sidekick" and (end["exitCode"] or name == "workspace"):
            return _describe_end(name, end)
    if over:
        return "its pod has ended"
    sidekick = containers.get("sidekick", {})
    if sidekick.get("restartCount", 0) >= _HOPELESS_RESTARTS and "running" not in sidekick["state"]:
        end = sidekick["state"].get("terminated") or sidekick["lastState"].get("terminated")
        if end and _died_young(end):
            return _describe_end("sidekick", end)
    return ""


def _died_young(end: Manifest) -> bool:
    if end.get("reason") == "StartError" or not (end.get("startedAt") and end.get("finishedAt")):
        return True
    life = datetime.fromisoformat(end["finishedAt"]) - datetime.fromisoformat(end["startedAt"])
    return life.total_seconds() < _HOPELESS_SECONDS


def _describe_end(name: str, end: Manifest) -> str:
    # The second test matches runc's message for a container that is too small to start at all.
    if end.get("reason") != "OOMKilled" and "init was OOM-killed" not in end.get("message", ""):
        # A log ends with what went wrong.
        log_tail = end.get("message", "")[-_MAX_QUOTE_LENGTH:]
        return _quote(f"its {name} container ended with status {end['exitCode']}", log_tail)
    if name == "workspace":
        return "it ran out of memory and was killed; ask for more with `resources.memory`"
    return f"its {name} container ran out of memory"


def _disruption(status: Manifest) -> str:
    condition = _condition(status, "DisruptionTarget")
    if status.get("reason") == "Evicted" or condition.get("status") == "True":
        return _quote("its pod was evicted", status.get("message") or condition.get("message", ""))
    if status.get("reason"):
        return _quote(f"its node ended its pod ({status['reason']})", status.get("message", ""))
    return ""


def _obstacle(status: Manifest, containers: dict[str, Manifest]) -> str:
    if (scheduled := _condition(status, "PodScheduled")).get("status") == "False":
        return _quote("its pod cannot be scheduled", scheduled.get("message", ""))
    for name, container in containers.items():
        waiting = container.get("state", {}).get("waiting", {})
        if (reason := waiting.get("reason")) in _IMAGE_WAITS:
            summary = f"the image {container['image']} cannot be pulled"
            return _quote(summary, waiting.get("message", ""))
        if reason and reason not in _ORDINARY_WAITS:
            return _quote(f"its {name} container cannot start", waiting.get("message", reason))
    return ""


def _condition(status: Manifest, kind: str) -> Manifest:
    return next((each for each in status.get("conditions", []) if each["type"] == kind), {})


def _about(subject: Manifest, events: list[Manifest]) -> list[Manifest]:
    uid = subject["metadata"]["uid"]  # earlier pods had the same name
    return [each for each in events if each["involvedObject"].get("uid") == uid]


def _latest_warning(events: list[Manifest]) -> str:
    return _latest([each for each in events if each.get("type") == "Warning"])


def _latest(events: list[Manifest]) -> str:
    def when(event: Manifest) -> str:
        return event.get("lastTimestamp") or event.get("eventTime") or ""

    return max(events, key=when).get("message", "") if events else ""


def _quote(summary: str, words: str) -> str:
    words = " ".join(words.split())[:_MAX_QUOTE_LENGTH]
    return f"{summary}: {words}" if words else summary
