"""Turns a child of the supervisor into the sandbox.

It joins the cgroups, takes the workspace's uid, raises the fence, and then execs bwrap. The network
namespace belongs to a user namespace above the sandbox's own, so nothing in the sandbox can ever
hold a capability over the fence.
"""

import os
import resource
import socket

from onggi_sidekick.fence import raise_local_fence
from onggi_sidekick.supervisor import cgroups, kernel, syscall_filter
from onggi_sidekick.supervisor.children import drop_root
from onggi_sidekick.supervisor.plan import SYSTEM_PATH, Plan

# bwrap creates one user namespace to mount /dev/pts and one to change uid, so this limit leaves
# none for the sandbox. Unlike --disable-userns, it also works with bwrap before 0.8.
_USER_NAMESPACES = 2


def _write(path: str, text: str) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(text.encode())


def _enter_namespaces() -> None:
    uid, gid = os.geteuid(), os.getegid()
    kernel.make_dumpable()
    kernel.unshare(kernel.CLONE_NEWUSER | kernel.CLONE_NEWNET)
    _write("/proc/self/setgroups", "deny")
    _write("/proc/self/uid_map", f"0 {uid} 1")
    _write("/proc/self/gid_map", f"0 {gid} 1")
    _write("/proc/sys/user/max_user_namespaces", str(_USER_NAMESPACES))


def _limit_processes(most: int) -> None:
    """Limits processes without a cgroup. Set in a user namespace, it counts only that namespace."""
    _, present = resource.getrlimit(resource.RLIMIT_NPROC)
    if cgroups.rlimit_is_per_namespace() and not 0 <= present < most:
        resource.setrlimit(resource.RLIMIT_NPROC, (most, most))


def _readable(content: bytes) -> int:
    reading, writing = os.pipe()
    os.write(writing, content)
    os.set_inheritable(reading, True)
    return reading


def _oom_counter(join_files: list[str]) -> list[str]:
    """Returns bwrap options that show the keeper its cgroup's OOM counter, if there is one."""
    for join_file in join_files:
        for name in ("memory.events", "memory.oom_control"):
            # Use a read-only mount, since a descriptor could be reopened for writing through /proc.
            if os.path.exists(counter := f"{os.path.dirname(join_file)}/{name}"):
                return ["--ro-bind", counter, "/etc/oom-kills"]
    return []


def become_sandbox(plan: Plan, join_files: list[str], supervisor: socket.socket, info: int) -> None:
    """Sends the capture sockets to `supervisor`; bwrap then writes the sandbox's pid to `info`."""
    for join_file in join_files:
        cgroups.join(join_file)
    os.chdir("/")
    drop_root(plan["uid"])
    _enter_namespaces()
    _limit_processes(plan["limits"]["processes"])
    os.environ.clear()
    os.environ["PATH"] = SYSTEM_PATH
    captures = raise_local_fence()
    socket.send_fds(supervisor, [b"."], [each.fileno() for each in captures])
    seccomp = _readable(syscall_filter.program(os.uname().machine))
    bwrap, *options = plan["bwrap"]
    options = [
        *_oom_counter(join_files),
        *options,
        "--seccomp",
        str(seccomp),
        "--info-fd",
        str(info),
    ]
    os.execve(bwrap, [bwrap, *options, *plan["command"]], {})
