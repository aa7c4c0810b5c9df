"""Creates the cgroups that limit a sandbox, as far as this machine allows.

Version 1 has a tree for each controller, and ours go below the caller's cgroups. In version 2, a
cgroup that holds processes cannot enable controllers for its children, so ours goes beside the
cgroup that we are in.
"""

import contextlib
import os
import re
from collections.abc import Iterator

from onggi_sidekick.supervisor.plan import Limits

_CONTROLLERS = ("memory", "cpu", "pids")
# They limit nothing, but in version 1 Java ignores all limits unless it finds these too.
_EXPECTED = ("cpuacct", "cpuset")


def _read(path: str) -> str:
    with open(path, errors="surrogateescape") as file:
        return file.read()


def _write(path: str, value: object) -> None:
    with open(path, "r+b", buffering=0) as file:
        file.write(str(value).encode())


def own_cgroups(memberships: str, mounts: str) -> dict[str, str]:
    """Our directory for each version 1 controller, and for version 2 under the name ""."""
    paths = {}
    for line in memberships.splitlines():
        _, names, path = line.split(":", 2)
        paths.update(dict.fromkeys(names.split(","), path))
    found = {}
    for line in mounts.splitlines():
        fields = line.split(" ")
        root, mount_point, kind, options = fields[3], fields[4], fields[-3], fields[-1]
        for name in {"cgroup": options.split(","), "cgroup2": [""]}.get(kind, []):
            if name in paths and not (below := os.path.relpath(paths[name], root)).startswith(".."):
                found[name] = os.path.normpath(f"{mount_point}/{below}")
    return found


def settings(limits: Limits, controller: str, version: int) -> list[tuple[str, int]]:
    """Returns each file and its value. The first is the limit; a second needs swap accounting."""
    memory, millicores = limits["memory_bytes"], limits["cpu_millicores"]
    return {
        ("memory", 1): [("memory.limit_in_bytes", memory), ("memory.memsw.limit_in_bytes", memory)],
        ("memory", 2): [("memory.max", memory), ("memory.swap.max", 0)],
        # One core gets the weight that any other cgroup has by default.
        ("cpu", 1): [("cpu.shares", min(max(millicores * 1024 // 1000, 2), 262144))],
        ("cpu", 2): [("cpu.weight", min(max(millicores // 10, 1), 10000))],
        ("pids", 1): [("pids.max", limits["processes"])],
        ("pids", 2): [("pids.max", limits["processes"])],
    }[controller, version]


def _move_into_leaf(scope: str) -> None:
    os.mkdir(f"{scope}/supervisor")
    _write(f"{scope}/supervisor/cgroup.procs", 0)
    for controller in _CONTROLLERS:
        with contextlib.suppress(OSError):  # systemd may delegate only some controllers.
            _write(f"{scope}/cgroup.subtree_control", f"+{controller}")


def _parents(own: dict[str, str], controller: str) -> Iterator[tuple[str, int]]:
    if controller in own:
        yield own[controller], 1
    elif "" in own:
        for directory in (own[""], os.path.dirname(own[""])):
            with contextlib.suppress(OSError):
                if controller in _read(f"{directory}/cgroup.subtree_control").split():
                    yield directory, 2


def make(name: str, limits: Limits, *, own_scope: bool) -> dict[str, str]:
    """Creates the cgroups. Returns, by controller, the file to which a process writes 0 to join."""
    own = own_cgroups(_read("/proc/self/cgroup"), _read("/proc/self/mountinfo"))
    if own_scope:
        _move_into_leaf(own[""])
    join_files = {}
    for controller in _CONTROLLERS:
        for parent, version in _parents(own, controller):
            directory = f"{parent}/{name}"
            try:
                os.makedirs(directory, exist_ok=True)
            except OSError:
                continue
            for index, (file, value) in enumerate(settings(limits, controller, version)):
                if index == 0 or os.path.exists(f"{directory}/{file}"):
                    _write(f"{directory}/{file}", value)
            # In version 1, moving only one thread avoids a global lock that takes many
            # milliseconds.
            join_files[controller] = f"{directory}/{'tasks' if version == 1 else 'cgroup.procs'}"
            break
    if "memory" in join_files:
        for controller in own.keys() & _EXPECTED:
            with contextlib.suppress(OSError):
                join_files[controller] = _unlimited(own[controller], name)
    return join_files


def _unlimited(parent: str, name: str) -> str:
    os.makedirs(directory := f"{parent}/{name}", exist_ok=True)
    if os.path.exists(f"{directory}/cpuset.cpus"):
        # Its parent balances the load, and the kernel then has no domains to rebuild.
        _write(f"{directory}/cpuset.sched_load_balance", 0)
        for file in ("cpuset.cpus", "cpuset.mems"):
            _write(f"{directory}/{file}", _read(f"{parent}/{file}"))
    return f"{directory}/tasks"


def rlimit_is_per_namespace() -> bool:
    """Before Linux 5.14, RLIMIT_NPROC also counts the user's processes outside the namespace."""
    major, minor = re.findall(r"\d+", os.uname().release)[:2]
    return (int(major), int(minor)) >= (5, 14)


def join(join_file: str) -> None:
    _write(join_file, 0)
