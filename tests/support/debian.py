"""A Debian root file system, and a mirror of the hosts that its apt asks."""

import contextlib
import functools
import os
import re
import subprocess
import tarfile
from pathlib import Path

from tests.support.read_through import ReadThrough

ARCHIVE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "onggi/debian-12.tar")


@functools.cache
def archive():
    """Builds it, if this machine has not yet."""
    subprocess.run([Path(__file__).with_name("debian.sh")], check=True, stdout=subprocess.DEVNULL)
    return ARCHIVE


@functools.cache
def apt_hosts():
    with tarfile.open(archive()) as files:
        lists = (each for each in files if each.isreg() and "etc/apt/sources.list" in each.name)
        text = "\n".join(files.extractfile(each).read().decode() for each in lists)
    return sorted(set(re.findall(r"(?m)^[^#\n]*?http://([^/\s]+)", text)))


@contextlib.contextmanager
def apt_mirror(network):
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(ReadThrough(network, host)) for host in apt_hosts()]
