"""The first process of a local workspace. It runs as root, or mapped root, in a mount namespace.

It creates the cgroups, and mounts what the workspace needs under /opt, where the workspace's uid
can reach it even if the state is in a 0700 home. Then it starts the supervisor as the first process
of a PID namespace, so that the kernel ends the whole workspace when the supervisor exits.
"""

import json
import os
import sys

from onggi_common.sandbox import SANDBOX_CODE, SANDBOX_PYTHON
from onggi_sidekick.supervisor import cgroups, kernel
from onggi_sidekick.supervisor.plan import SIDEKICK_MEMORY, STAGE, Plan, read_plan


def _stage(plan: Plan) -> None:
    sources = {f"{STAGE}/{name}": source for name, source in plan["staged"].items()}
    sources[SANDBOX_CODE] = plan["bundle"]
    # Open the sources first, since they may be under /opt, which the mount below hides.
    opened = {target: os.open(source, os.O_PATH) for target, source in sources.items()}
    kernel.mount_tmpfs("/opt", "mode=755,size=64k")
    for target, source in opened.items():
        os.makedirs(target)
        kernel.bind(source, target)
    if plan["system"] != "none":
        from onggi_sidekick.supervisor import system_mount  # Most workspaces have no use for it.

        system_mount.stage(plan["uid"], used=plan["system"] == "used")
    for name, size in plan["scratch"].items():
        os.mkdir(f"{STAGE}/{name}")
        # Limit the inodes as well, since empty files take memory too.
        kernel.mount_tmpfs(f"{STAGE}/{name}", f"mode=1777,size={size},nr_inodes={size // 4096}")
    os.mkdir(SIDEKICK_MEMORY)
    kernel.mount_tmpfs(SIDEKICK_MEMORY, f"mode=700,size=16m,uid={plan['uid'] or 0}")


def launch() -> None:
    os.umask(0o022)
    plan = read_plan()
    join_files = cgroups.make(plan["cgroup"], plan["limits"], own_scope=plan["own_scope"])
    enforced = {*join_files, *(["pids"] if cgroups.rlimit_is_per_namespace() else [])}
    with open("launched.new", "w") as file:
        json.dump({"pid": os.getpid(), "cgroups": join_files, "enforced": sorted(enforced)}, file)
    os.replace("launched.new", "launched.json")
    _stage(plan)
    namespace = ["--pid", "--fork", "--kill-child", "--mount-proc", "--propagation=slave"]
    supervisor = [
        SANDBOX_PYTHON,
        "-m",
        "onggi_sidekick.supervisor.supervising",
        json.dumps(join_files),
    ]
    os.execve(plan["unshare"], [plan["unshare"], *namespace, *supervisor], {})


if __name__ == "__main__":
    try:
        launch()
    except OSError as error:
        sys.exit(str(error))
