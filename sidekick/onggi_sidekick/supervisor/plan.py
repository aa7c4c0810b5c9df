"""The plan that the controller's local runtime gives a supervisor, and the paths that it uses."""

import json
from typing import TypedDict

STAGE = "/opt/workspace"
SIDEKICK_MEMORY = f"{STAGE}/sidekick-memory"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Limits(TypedDict):
    memory_bytes: int
    cpu_millicores: int
    processes: int


class Plan(TypedDict):
    bundle: str
    unshare: str
    uid: int | None  # The uid to switch to; None when the controller is not root.
    bwrap: list[str]  # the program and its options
    command: list[str]  # the sandbox's first process
    scratch: dict[str, int]  # the size of each tmpfs, by its name in STAGE
    limits: Limits
    disk_reserve_bytes: int  # 0 turns the disk guard off.
    cgroup: str  # the name of its cgroups
    own_scope: bool  # systemd has delegated a cgroup to this supervisor alone
    descriptors: dict[str, int]


def read_plan() -> Plan:
    """Reads the plan from the current directory, which is the workspace's."""
    with open("run.json", "rb") as file:
        plan: Plan = json.load(file)["plan"]
    return plan
