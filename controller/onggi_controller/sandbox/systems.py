"""Checks what a worker says of a system that it has unpacked."""

import re

from onggi_common.channel.framing import Message

_MOST_FOLDERS = 32
# A sandbox has these of its own, or as links into /usr.
_NOT_MOUNTED = {"bin", "dev", "lib", "lib64", "proc", "run", "sbin", "sys", "tmp"}


def arrived_folders(reply: Message) -> list[str] | None:
    """Gives the system's top folders that a pod may mount, or None if no system arrived."""
    if not isinstance(names := reply.get("systemFolders"), list):
        return None
    plain = (each for each in names if re.fullmatch(r"\w[\w.-]{0,63}", str(each), re.ASCII))
    return sorted(set(map(str, plain)) - _NOT_MOUNTED)[:_MOST_FOLDERS]
