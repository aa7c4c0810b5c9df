"""What a sandbox sees, as options for bwrap.

That is our code, its home, some scratch space, and either a system of its own or the host's /usr
with a made-up /etc.
"""

import glob
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from onggi_common.sandbox import (
    BASE_PROGRAMS,
    BASE_SYSTEM,
    NETWORK_FILES,
    OWN_SYSTEM,
    SANDBOX_CODE,
    SANDBOX_ENVIRONMENT,
    SANDBOX_HOME,
    SYSTEM_PATH,
    SYSTEM_SET_ASIDE,
)
from onggi_common.system import authorities
from onggi_common.system.launchers import write_launchers
from onggi_common.system.shell_files import shell_file
from onggi_controller.runtimes.local.removal import remove_tree

SystemUse = Literal["none", "used", "set aside"]

# Where the supervisor stages the bundle and the workspace's folders for bwrap.
_STAGE = "/opt/workspace"
_PACKAGED = "/.onggi/etc"

_GENERATED = {
    "bash.bashrc": shell_file("bash.bashrc"),
    "group": "root:x:0:\nsandbox:x:1000:\nnogroup:x:65534:\n",
    "hostname": "onggi\n",
    "hosts": "127.0.0.1 localhost\n::1 localhost ip6-localhost\n127.0.1.1 onggi\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    "passwd": (
        "root:x:0:0:root:/root:/usr/sbin/nologin\n"
        f"sandbox:x:1000:1000:sandbox:{SANDBOX_HOME}:/bin/bash\n"
        "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n"
    ),
    "profile": shell_file("profile"),
    "resolv.conf": "nameserver 198.18.0.1\n",
    "shells": "/bin/sh\n/bin/bash\n",
}

# What the programs in /usr need from the host's /etc, across Debian, Fedora and Arch. Settings that
# can hold a credential (git, pip, npm, Maven, ssh) and the folders for private keys are left out.
# `packaged_etc` adds more.
_BORROWED = """
    alternatives ld.so.cache ld.so.conf ld.so.conf.d
    ca-certificates crypto-policies ssl/ca-bundle.pem ssl/cert.pem ssl/certs ssl/openssl.cnf
    pki/ca-trust pki/java pki/tls/cert.pem pki/tls/certs pki/tls/openssl.cnf pki/tls/openssl.d
    debian_version fedora-release lsb-release os-release redhat-release
    locale.alias localtime timezone protocols services magic mime.types
    fonts groff inputrc man_db.conf manpath.config nanorc terminfo vim vimrc
    java java-* java[0-9]* maven/logging maven/m2.conf python3*
"""


def write_etc(directory: Path, system: SystemUse) -> None:
    directory.mkdir(exist_ok=True)
    directory.chmod(0o755)
    files = _GENERATED
    if system == "used":
        files = files | {"authorities": authorities.system_bundle()}
        remove_tree(directory / "launchers")
        write_launchers(directory / "launchers")
    for name, text in files.items():
        (directory / name).write_text(text)
        (directory / name).chmod(0o644)


def _from_host(path: str) -> list[str]:
    # A link into /usr stays a link, because programs read the time zone's name from one.
    if os.path.islink(path) and (target := os.path.realpath(path)).startswith("/usr/"):
        return ["--symlink", os.path.relpath(target, os.path.dirname(path)), path]
    return ["--ro-bind", path, path] if os.path.exists(path) else []


def _usr(private: list[Path], root: str = "") -> list[str]:
    options = ["--ro-bind", "/usr", f"{root}/usr"]
    # The innermost comes first, since a folder cannot be hidden once its parent is.
    for folder in sorted({each.resolve() for each in private}, reverse=True):
        if folder.parent.is_relative_to("/usr") and folder.is_dir():
            options += ["--tmpfs", f"{root}{folder}", "--remount-ro", f"{root}{folder}"]
    return options


def _generated(names: Iterable[str]) -> list[str]:
    return [
        word for name in names for word in ("--ro-bind", f"{_STAGE}/etc/{name}", f"/etc/{name}")
    ]


def _hosts_system(private: list[Path], packaged: Path) -> list[str]:
    options = _usr(private) + _generated(_GENERATED)
    borrowed = [path for pattern in _BORROWED.split() for path in glob.glob(f"/etc/{pattern}")]
    for path in ("/bin", "/sbin", "/lib", "/lib64", *borrowed):
        options += _from_host(path)
    links = {"/etc/mtab": "../proc/self/mounts", "/var/tmp": "../tmp", "/var/run": "../run"}
    links |= {"/var/lock": "../run/lock", "/var/log": "../run/log"}
    # One mount and a link for each name start a sandbox sooner than a mount for each.
    taken = {*_GENERATED, *(path.split("/")[2] for path in borrowed)}
    names = {each.name for each in packaged.glob("*")}
    links |= {f"/etc/{name}": f"{_PACKAGED}/{name}" for name in names - taken}
    options += [word for link, target in links.items() for word in ("--symlink", target, link)]
    return [*options, "--ro-bind-try", f"{_STAGE}/packaged", _PACKAGED, "--dir", "/sys"]


def _own_system(private: list[Path]) -> list[str]:
    """The supervisor has made sure that no place that is mounted on is a link."""
    return [
        *("--bind", f"{_STAGE}/system", "/", "--tmpfs", "/.onggi"),
        *("--bind", f"{_STAGE}/system", OWN_SYSTEM),
        *("--ro-bind", f"{_STAGE}/etc/launchers", BASE_PROGRAMS),
        *_usr(private, BASE_SYSTEM),
        *("--ro-bind", f"{_STAGE}/etc/authorities", f"{BASE_SYSTEM}/etc/ssl/cert.pem"),
        *_generated(NETWORK_FILES),
    ]


def bwrap_options(private: list[Path], packaged: Path, system: SystemUse) -> list[str]:
    """`private` are folders to hide, should they lie under /usr."""
    own = system == "used"
    path = f"{SANDBOX_HOME}/.local/bin:{SYSTEM_PATH}" + (f":{BASE_PROGRAMS}" if own else "")
    environment = SANDBOX_ENVIRONMENT | {"PATH": path}
    return [
        *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup"),
        *("--uid", "1000", "--gid", "1000", "--cap-drop", "ALL", "--hostname", "onggi"),
        *("--as-pid-1", "--new-session", "--die-with-parent"),
        *(_own_system(private) if own else _hosts_system(private, packaged)),
        *(("--bind", f"{_STAGE}/system", SYSTEM_SET_ASIDE) if system == "set aside" else ()),
        *("--ro-bind", SANDBOX_CODE, SANDBOX_CODE),
        *("--proc", "/proc"),
        # /proc/keys would list the keys of a user whose uid the sandbox shares.
        *(("--dev-bind", "/dev/null", "/proc/keys") if os.path.exists("/proc/keys") else ()),
        *("--dev", "/dev", "--bind", f"{_STAGE}/shm", "/dev/shm"),
        *("--bind", f"{_STAGE}/tmp", "/tmp", "--bind", f"{_STAGE}/run", "/run"),
        *("--bind", f"{_STAGE}/home", SANDBOX_HOME, "--chdir", SANDBOX_HOME),
        # Both are in memory and have no size limit, so they must not be writable.
        *("--remount-ro", "/dev", "--remount-ro", "/.onggi" if own else "/"),
        *(word for pair in environment.items() for word in ("--setenv", *pair)),
    ]
