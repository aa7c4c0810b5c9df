"""Checks that a root file system can be a workspace's, and adds the little that it needs."""

import json
import os
import re
from pathlib import Path

from onggi_common.home.files import replace_privately
from onggi_common.sandbox import BASE_PROGRAMS, SANDBOX_HOME
from onggi_common.system.libraries import find_libraries
from onggi_common.system.shell_files import shell_file
from onggi_worker.rootfs.layers import ImageError, resolve
from onggi_worker.snapshots.folders import remove
from onggi_worker.system import own_system
from onggi_worker.system.environment import ALL_CERTIFICATES

# In a pod these are the links of Onggi's image, so every system must keep them in /usr.
_MERGED = ("bin", "sbin", "lib", "lib64")
_MOUNTED_OVER = (".onggi", "dev", "proc", "run", "sys", "tmp", "opt/onggi", SANDBOX_HOME)
_ACCOUNTS = {
    "passwd": f"sandbox:x:1000:1000:sandbox:{SANDBOX_HOME}:/bin/bash\n",
    "group": "sandbox:x:1000:\n",
}
_SETTINGS = {
    # apt would fetch as another user, and there is no other.
    "etc/apt/apt.conf.d/99onggi": (
        'APT::Sandbox::User "root";\n'
        'APT::Keep-Downloaded-Packages "false";\n'
        f'Acquire::https::CAInfo "{ALL_CERTIFICATES}";\n'
    ),
    # The kernel tells PostgreSQL that every local client is `sandbox`, even under `sudo -u`.
    "etc/postgresql-common/createcluster.d/onggi.conf": "initdb_options = '--auth-local=trust'\n",
}


def fit_image(root: str, variables: dict[str, str]) -> None:
    _merge_into_usr(root)
    _check(root)
    for path in _MOUNTED_OVER:
        folder, name = os.path.split(path)
        remove(f"{resolve(root, folder)}/{name}")
    if not os.path.exists(bash := resolve(root, "bin/bash")):
        os.symlink(f"{BASE_PROGRAMS}/bash", bash)
    _write(root, "etc/profile", shell_file("profile"))
    for name, line in _ACCOUNTS.items():
        others = re.sub(r"(?m)^sandbox:.*\n?", "", _text(Path(resolve(root, f"etc/{name}"))))
        # The first account with a uid is the one that programs name.
        _write(root, f"etc/{name}", line + others)
    finish(root, variables)


def finish(root: str, variables: dict[str, str]) -> None:
    for path, text in _SETTINGS.items():
        _write(root, path, text)
    _complete_shadow(root)
    remove(record := f"{root}/{own_system.RECORD}")
    replace_privately(Path(record), json.dumps({"env": variables}))


def _complete_shadow(root: str) -> None:
    """PAM refuses an account that is not listed there, and a pod may not read its image's list."""
    passwd, shadow = (_text(Path(resolve(root, f"etc/{name}"))) for name in ("passwd", "shadow"))
    names, listed = (re.findall(r"(?m)^([^:\n]+):", text) for text in (passwd, shadow))
    added = [f"{name}:*:1:0:::::" for name in names if name not in listed]
    _write(root, "etc/shadow", "\n".join([*shadow.splitlines(), *added, ""]))


def _merge_into_usr(root: str) -> None:
    for name in _MERGED:
        old = f"{root}/{name}"
        if os.path.isdir(old) and not os.path.islink(old):
            _move(old, resolve(root, f"usr/{name}"))
        if not os.path.lexists(old):
            os.symlink(f"usr/{name}", old)


def _move(source: str, target: str) -> None:
    os.makedirs(target, exist_ok=True)
    for each in list(os.scandir(source)):
        there = f"{target}/{each.name}"
        if each.is_dir(follow_symlinks=False) and not os.path.islink(there):
            _move(each.path, there)
        # Where both exist, one is a link to the other.
        elif not os.path.lexists(there) or (os.path.islink(there) and not each.is_symlink()):
            remove(there)
            os.rename(each.path, there)
    remove(source)


def _check(root: str) -> None:
    if not (libraries := find_libraries("libc.so.6", root)):
        is_musl = find_libraries("ld-musl-*", root)
        kind = "it is built on musl, as Alpine is" if is_musl else "it has no glibc"
        raise ImageError(f"{kind}; use one that is built on Debian, Ubuntu or another glibc Linux")
    if _machine("/proc/self/exe") not in {_machine(resolve(root, each)) for each in libraries}:
        raise ImageError(f"it is not built for this server's {os.uname().machine}")
    if not os.path.isfile(resolve(root, "bin/sh")):
        raise ImageError("it has no /bin/sh; use an image that has a shell")


def _machine(program: str) -> bytes:
    """Gives the architecture's number, from the ELF header."""
    with open(program, "rb") as file:
        return file.read(20)[18:]


def _text(path: Path) -> str:
    return path.read_text(errors="surrogateescape") if path.is_file() else ""


def _write(root: str, path: str, text: str) -> None:
    (place := Path(resolve(root, path))).parent.mkdir(parents=True, exist_ok=True)
    place.write_text(text, errors="surrogateescape")
