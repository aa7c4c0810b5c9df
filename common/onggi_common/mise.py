"""Fetches the pinned mise, which installs a workspace's tools: `python -m onggi_common.mise`.

Its makers publish it on npm and not on PyPI, so `npm pack` downloads it, with this machine's own
registry settings, and runs nothing of it. This file needs only the standard library, so that an
image can run it alone; an argument names another prefix than this Python's.
"""

import base64
import hashlib
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

VERSION = "2026.9.15"
# Below a prefix: the virtual environment, or /opt/onggi in a sandbox.
PROGRAM = "libexec/mise"
# Each machine's package, and its SHA-512. With none, npm's check against the registry's stands.
_PACKAGES = {
    "x86_64": (
        "@jdxcode/mise-linux-x64",
        "ButPFGyztN0Rk/HOHvHuf+W80CkvQRAjbDWHvhGJc3PnL3e2KhCYZIOyjx8wPkhr9VJa/7sJZXpxtt5JLjsfaQ==",
    ),
    "aarch64": ("@jdxcode/mise-linux-arm64", None),
}


class FetchError(Exception):
    pass


def fetch(prefix: Path) -> None:
    """Does nothing if the pinned version is there."""
    program = prefix / PROGRAM
    stamp = program.with_suffix(".version")
    if program.exists() and stamp.exists() and stamp.read_text() == VERSION:
        return
    program.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=program.parent) as scratch:
        draft = Path(scratch, "mise")
        with tarfile.open(_download(Path(scratch))) as archive, draft.open("wb") as target:
            source = archive.extractfile("package/bin/mise")
            assert source
            shutil.copyfileobj(source, target)
        draft.chmod(0o755)
        draft.replace(program)
    stamp.write_text(VERSION)


def _download(folder: Path) -> Path:
    if sys.platform != "linux" or platform.machine() not in _PACKAGES:
        raise FetchError("sandboxes get it only on Linux, on x86_64 or aarch64")
    if not shutil.which("npm"):
        raise FetchError("npm downloads it. Install npm, as in `sudo apt install npm`, and retry")
    package, expected = _PACKAGES[platform.machine()]
    command = ["npm", "pack", "--ignore-scripts", "--loglevel=error", f"{package}@{VERSION}"]
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    if done.returncode:
        raise FetchError("npm failed, for the reason above. Once that is fixed, retry")
    (archive,) = folder.glob("*.tgz")
    found = base64.b64encode(hashlib.sha512(archive.read_bytes()).digest()).decode()
    if expected and found != expected:
        raise FetchError(f"{package} does not match its pinned checksum. Check npm's registry")
    return archive


if __name__ == "__main__":
    try:
        fetch(Path(sys.argv[1] if sys.argv[1:] else sys.prefix).absolute())
    except (FetchError, OSError) as error:
        sys.exit(f"Cannot get mise {VERSION}: {error}.")
