"""Removes a tree that a sandbox wrote, whatever its depth and permissions, and follows no link."""

import subprocess
from pathlib import Path

from onggi_controller.runtimes.local.host import run_tool


def remove_tree(path: Path) -> None:
    # This avoids shutil.rmtree, which recurses and holds a descriptor for each level.
    def remove() -> subprocess.CompletedProcess[str]:
        return run_tool("rm", "-rf", "--one-file-system", "--", path)

    if remove().returncode:
        run_tool("chmod", "-R", "u+rwX", "--", path)
        if (done := remove()).returncode:
            raise OSError(done.stderr[-300:].strip())
