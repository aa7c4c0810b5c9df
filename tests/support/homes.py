"""Describes a home in full, so that two can be compared, and packs or unpacks one."""

import hashlib
import os
import stat
import subprocess
import sys

# Root without its capabilities is held by modes like anyone else.
ORDINARY = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def described(home):
    found, first_names = {}, {}
    for folder, folders, files in os.walk(os.fsencode(home)):
        folders.sort()
        for name in sorted(folders + files):
            path = os.path.join(folder, name)
            status, relative = os.lstat(path), os.path.relpath(path, os.fsencode(home))
            content = os.readlink(path) if stat.S_ISLNK(status.st_mode) else None
            if stat.S_ISREG(status.st_mode):
                with open(path, "rb") as file:
                    content = hashlib.file_digest(file, "sha256").hexdigest()
            same_as = first_names.setdefault(status.st_ino, relative)
            found[relative] = (oct(status.st_mode), status.st_mtime_ns, content, same_as)
    return found


def run(verb, home, stream=b""):
    command = [*ORDINARY, sys.executable, "-I", "-m", "onggi_worker.snapshots", verb]
    env = {"HOME": str(home), "PATH": os.environ["PATH"]}
    return subprocess.run(command, input=stream, capture_output=True, env=env)
