"""Makes the folders that installed programs expect at each boot, as systemd does."""

import contextlib
import glob
import os
import re

_FOLDER = re.compile(r"^[dD][ \t]+((?:/var)?/run/[\w./-]+|/var/log/[\w./-]+)\s", re.MULTILINE)


def make() -> None:
    wanted = ["/run/lock", "/run/log"]  # Without a system, /var/log is a link to the second.
    for path in glob.glob("/usr/lib/tmpfiles.d/*.conf"):
        if os.path.isfile(path) and "systemd" not in path:  # Its folders say that it is running.
            with contextlib.suppress(OSError), open(path, errors="replace") as file:
                wanted += _FOLDER.findall(file.read(2**16))
    for folder in wanted:
        with contextlib.suppress(OSError):
            os.makedirs(folder, exist_ok=True)
