"""The plan that the controller's local runtime gives a supervisor, and the paths that it uses."""

import json
from typing import Literal, TypedDict

STAGE = "/opt/workspace"
SIDEKICK_MEMORY = f"{STAGE}/sidekick-memory"


class Limits(TypedDict):
    memory_bytes: int
    cpu_millicores: int
    processes: int


class Plan(TypedDict):
    bundle: str
    staged: dict[str, str]  # the folders to mount in STAGE, by their names there
    system: Literal["none", "used", "set aside"]  # the workspace's own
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
