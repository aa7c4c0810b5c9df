"""Finds socket paths that ssh can be given.

ssh expands `%` and `$` in a path, and splits it at `:`. macOS allows a path 103 bytes, of which ssh
takes 17 for a suffix.
"""

import contextlib
import hashlib
import os
import re
import stat
from pathlib import Path

from onggi.errors import OnggiError

PLAIN = re.compile(r"/[\w./@+-]{1,100}", re.ASCII)
_LONGEST_DIRECTORY = 72


def plain_directory(directory: Path) -> Path:
    """Gives the directory if its path will do, or else a link to it that only we can change."""
    if PLAIN.fullmatch(str(directory)) and len(str(directory)) <= _LONGEST_DIRECTORY:
        return directory
    links = Path(f"/tmp/onggi-{os.geteuid()}")
    with contextlib.suppress(FileExistsError):
        links.mkdir(mode=0o700)
    about = links.lstat()
    if not stat.S_ISDIR(about.st_mode) or about.st_uid != os.geteuid() or about.st_mode & 0o077:
        raise OnggiError(f"{links} is not yours alone; remove it, or set a short ONGGI_HOME")
    link = links / hashlib.sha256(os.fsencode(directory)).hexdigest()[:16]
    with contextlib.suppress(FileExistsError):
        link.symlink_to(directory)
    return link
