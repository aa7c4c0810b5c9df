"""Turns a child of the supervisor into the sandbox.

It joins the cgroups, takes the workspace's uid, raises the fence, and then execs bwrap. The network
namespace belongs to a user namespace above the sandbox's own, so nothing in the sandbox can ever
hold a capability over the fence.
"""

import os
import resource
import socket

from onggi_common.sandbox import SYSTEM_PATH
from onggi_sidekick.fence import raise_local_fence
from onggi_sidekick.supervisor import cgroups, kernel, syscall_filter
from onggi_sidekick.supervisor.children import drop_root
from onggi_sidekick.supervisor.plan import Plan

# bwrap creates one user namespace to mount /dev/pts and one to change uid, so this limit leaves
# none for the sandbox. Unlike --disable-userns, it also works with bwrap before 0.8.
_USER_NAMESPACES = 2
_SHOWN_IN_SYS = ("/sys/devices/system/cpu", "/sys/kernel/mm/transparent_hugepage")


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


def _sys(join_files: dict[str, str]) -> list[str]:
    """Returns bwrap options for a read-only /sys: the processors, and the sandbox's own cgroups.

    That is where Java and other runtimes look for their limits, and the keeper for OOM kills.
    """
    shown = {path: path for path in _SHOWN_IN_SYS if os.path.isdir(path)}
    for controller, join_file in join_files.items():
        folder, name = os.path.split(join_file)
        shown[f"/sys/fs/cgroup/{controller}" if name == "tasks" else "/sys/fs/cgroup"] = folder
    binds = (word for place in sorted(shown) for word in ("--ro-bind", shown[place], place))
    return ["--tmpfs", "/sys", *binds, "--remount-ro", "/sys"]


def become_sandbox(
    plan: Plan, join_files: dict[str, str], supervisor: socket.socket, info: int
) -> None:
    """Sends the capture sockets to `supervisor`; bwrap then writes the sandbox's pid to `info`."""
    for join_file in set(join_files.values()):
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
        *options,
        *_sys(join_files),
        "--seccomp",
        str(seccomp),
        "--info-fd",
        str(info),
    ]
    os.execve(bwrap, [bwrap, *options, *plan["command"]], {})
