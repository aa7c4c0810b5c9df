"""A real ext4 on a loop device in the test's own mounts, whose power can be cut."""

import subprocess
import sys

_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
# EXT4_IOC_SHUTDOWN with EXT4_GOING_FLAGS_NOLOGFLUSH: nothing more reaches the device. The check
# keeps it from any file system but that of a loop device which is mounted exactly there.
_SHUT_DOWN = """
import fcntl, os, struct, sys
top = os.open(sys.argv[1], os.O_RDONLY)
assert os.path.ismount(sys.argv[1]) and os.major(os.fstat(top).st_dev) == 7
fcntl.ioctl(top, 0x8004587D, struct.pack("I", 2))
"""


class LoopDisk:
    def __init__(self, network, place):
        self._network, self._place = network, place
        self._image = place.with_suffix(".ext4")
        place.mkdir(exist_ok=True)
        lazily = "lazy_itable_init=1,lazy_journal_init=1"
        self._run("mkfs.ext4", "-q", "-E", lazily, self._image, "2G")
        self._mount()
        self._run("chmod", "700", place)

    def cut(self):
        """As a cut some seconds on would find it: with its names, but only flushed content."""
        self._run("sync", self._place)  # of one folder, which commits the journal
        self._run(sys.executable, "-c", _SHUT_DOWN, self._place)

    def restart(self):
        """From a copy, since the kernel may still be letting go of the old device."""
        copy = self._image.with_suffix(".copy")
        self._run("cp", "--sparse=always", self._image, copy)
        self.close()
        copy.rename(self._image)
        self._mount()

    def close(self):
        self._run("umount", "--lazy", self._place)
        self._image.unlink()

    def _mount(self):
        self._run("mount", "-o", "loop,noinit_itable", self._image, self._place)

    def _run(self, *argv):
        subprocess.run(self._network.command(argv), check=True, env={"PATH": _PATH})
