"""A disk that ignores case and preserves it, as a Mac's does, for git and Onggi alike.

Few Linux kernels have such a file system built in, so this is one over FUSE. Run as a program, it
shows one folder at another until it is told to end, and then unmounts itself.
"""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import mfusepy

from onggi_worker.system.spawn import end_with_parent

_STAT = ("st_mode", "st_nlink", "st_uid", "st_gid", "st_size")


@contextmanager
def caseless(folder):
    """From now on, the folder and all that it holds ignore case. Yields where it is stored."""
    backing = folder.rename(folder.with_name(f"{folder.name}.backing"))
    folder.mkdir()
    command = [sys.executable, __file__, backing, folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline() == b"mounted\n"
            yield backing
        finally:
            server.terminate()
            try:
                server.wait(60)
            finally:
                server.kill()


def _passing(call):
    """An operation that only needs its path spelled as it is stored."""

    def operation(self, path, *arguments):
        return call(self.stored(path), *arguments) or 0

    return operation


class Caseless(mfusepy.Operations):
    use_ns = True
    chmod, mkdir, rmdir = _passing(os.chmod), _passing(os.mkdir), _passing(os.rmdir)
    unlink, readlink, open = _passing(os.unlink), _passing(os.readlink), _passing(os.open)

    def __init__(self, backing):
        self.backing = backing

    def stored(self, path):
        if os.path.lexists(exact := self.backing + path):
            return exact
        above, name = os.path.split(path)
        folder = self.stored(above)
        alike = (each for each in os.listdir(folder) if each.casefold() == name.casefold())
        return os.path.join(folder, next(alike, name))

    def init(self, _):
        print("mounted", flush=True)

    def getattr(self, path, fh=None):
        found = os.fstat(fh) if path is None else os.lstat(self.stored(path))
        times = {f"st_{kind}time": getattr(found, f"st_{kind}time_ns") for kind in "amc"}
        return {name: getattr(found, name) for name in _STAT} | times

    def readdir(self, path, fh):
        return [".", "..", *os.listdir(self.stored(path))]

    def create(self, path, mode, flags):
        return os.open(self.stored(path), flags, mode)

    def read(self, path, size, offset, fh):
        return os.pread(fh, size, offset)

    def write(self, path, data, offset, fh):
        return os.pwrite(fh, data, offset)

    def truncate(self, path, length, fh=None):
        return os.truncate(self.stored(path), length) or 0

    def release(self, path, fh):
        return os.close(fh) or 0

    def utimens(self, path, times=None):
        return os.utime(self.stored(path), ns=times, follow_symlinks=False) or 0

    def symlink(self, path, target):
        return os.symlink(target, self.stored(path)) or 0

    def link(self, path, source):
        return os.link(self.stored(source), self.stored(path)) or 0

    def rename(self, old, new):
        source, target = self.stored(old), self.stored(new)
        if source == target:  # only the case changes
            target = os.path.join(os.path.dirname(source), os.path.basename(new))
        return os.rename(source, target) or 0


if __name__ == "__main__":
    end_with_parent(signal.SIGTERM)
    # The kernel takes two spellings for two names, so it must remember nothing of either.
    forgetful = {"entry_timeout": 0, "attr_timeout": 0, "negative_timeout": 0}
    options = {"foreground": True, "nothreads": True, "hard_remove": True}
    with suppress(RuntimeError):  # it reports the signal that ends it in this way
        mfusepy.FUSE(Caseless(sys.argv[1]), sys.argv[2], **options, **forgetful)
