"""What a sandbox sees, as options for bwrap: /usr, our code, a made-up /etc, /tmp and its home."""

import glob
import os
from pathlib import Path

from onggi_common.sandbox import SANDBOX_CODE, SANDBOX_ENVIRONMENT, SANDBOX_HOME
from onggi_controller.runtimes.local.host import SYSTEM_PATH

# Where the supervisor stages the bundle and the workspace's folders for bwrap.
_STAGE = "/opt/workspace"

_ENVIRONMENT = SANDBOX_ENVIRONMENT | {"PATH": f"{SANDBOX_HOME}/.local/bin:{SYSTEM_PATH}"}

_BASHRC = r"""[ -n "$PS1" ] || return
PS1='\[\e[1;32m\]\u@\h\[\e[0m\]:\[\e[1;34m\]\w\[\e[0m\]\$ '
alias ls='ls --color=auto'
if [ -r /usr/share/bash-completion/bash_completion ]; then
  . /usr/share/bash-completion/bash_completion
fi
"""
_GENERATED = {
    "bash.bashrc": _BASHRC,
    "group": "root:x:0:\nsandbox:x:1000:\nnogroup:x:65534:\n",
    "hostname": "onggi\n",
    "hosts": "127.0.0.1 localhost\n::1 localhost ip6-localhost\n127.0.1.1 onggi\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    "passwd": (
        "root:x:0:0:root:/root:/usr/sbin/nologin\n"
        f"sandbox:x:1000:1000:sandbox:{SANDBOX_HOME}:/bin/bash\n"
        "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n"
    ),
    "profile": 'if [ -n "$BASH_VERSION" ]; then . /etc/bash.bashrc; fi\n',
    "resolv.conf": "nameserver 198.18.0.1\n",
    "shells": "/bin/sh\n/bin/bash\n",
}

# What the programs in /usr need from the host's /etc, across Debian, Fedora and Arch. Settings that
# can hold a credential (git, pip, npm, Maven, ssh) and the folders for private keys are left out.
_BORROWED = """
    alternatives ld.so.cache ld.so.conf ld.so.conf.d
    ca-certificates crypto-policies ssl/ca-bundle.pem ssl/cert.pem ssl/certs ssl/openssl.cnf
    pki/ca-trust pki/java pki/tls/cert.pem pki/tls/certs pki/tls/openssl.cnf pki/tls/openssl.d
    debian_version fedora-release lsb-release os-release redhat-release
    locale.alias localtime timezone protocols services magic mime.types
    fonts groff inputrc man_db.conf manpath.config nanorc terminfo vim vimrc
    java java-* java[0-9]* maven/logging maven/m2.conf python3*
"""


def write_etc(directory: Path) -> None:
    directory.mkdir(exist_ok=True)
    directory.chmod(0o755)
    for name, text in _GENERATED.items():
        (directory / name).write_text(text)
        (directory / name).chmod(0o644)


def _from_host(path: str) -> list[str]:
    # A link into /usr stays a link, because programs read the time zone's name from one.
    if os.path.islink(path) and (target := os.path.realpath(path)).startswith("/usr/"):
        return ["--symlink", os.path.relpath(target, os.path.dirname(path)), path]
    return ["--ro-bind", path, path] if os.path.exists(path) else []


def _system(private: list[Path]) -> list[str]:
    options = ["--ro-bind", "/usr", "/usr"]
    for path in ("/bin", "/sbin", "/lib", "/lib64"):
        options += _from_host(path)
    # The innermost comes first, since a folder cannot be hidden once its parent is.
    for folder in sorted({each.resolve() for each in private}, reverse=True):
        if folder.parent.is_relative_to("/usr") and folder.is_dir():
            options += ["--tmpfs", str(folder), "--remount-ro", str(folder)]
    return options


def _etc() -> list[str]:
    options = ["--symlink", "../proc/self/mounts", "/etc/mtab"]
    for name in _GENERATED:
        options += ["--ro-bind", f"{_STAGE}/etc/{name}", f"/etc/{name}"]
    for pattern in _BORROWED.split():
        for path in glob.glob(f"/etc/{pattern}"):
            options += _from_host(path)
    return options


def bwrap_options(private: list[Path]) -> list[str]:
    """`private` are folders to hide, should they lie under /usr."""
    return [
        *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup"),
        *("--uid", "1000", "--gid", "1000", "--cap-drop", "ALL", "--hostname", "onggi"),
        *("--as-pid-1", "--new-session", "--die-with-parent"),
        *_system(private),
        *_etc(),
        *("--ro-bind", SANDBOX_CODE, SANDBOX_CODE),
        *("--proc", "/proc"),
        # /proc/keys would list the keys of a user whose uid the sandbox shares.
        *(("--dev-bind", "/dev/null", "/proc/keys") if os.path.exists("/proc/keys") else ()),
        *("--dev", "/dev", "--bind", f"{_STAGE}/shm", "/dev/shm"),
        *("--bind", f"{_STAGE}/tmp", "/tmp", "--symlink", "../tmp", "/var/tmp"),
        *("--bind", f"{_STAGE}/home", SANDBOX_HOME, "--chdir", SANDBOX_HOME),
        # Both are in memory and have no size limit, so they must not be writable.
        *("--remount-ro", "/dev", "--remount-ro", "/"),
        *(word for pair in _ENVIRONMENT.items() for word in ("--setenv", *pair)),
    ]
