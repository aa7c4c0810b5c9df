"""Reads sudo's usual options, makes the system ready to be changed, and runs the command."""

import fcntl
import getopt
import glob
import os
import pwd
import re
import shlex
import sys

from onggi_common.sandbox import OWN_SYSTEM, SYSTEM_SET_ASIDE
from onggi_worker.sudo import pretence
from onggi_worker.system import own_system

_LONG = {
    "user=": "-u",
    "group=": "-g",
    "prompt=": "-p",
    "login": "-i",
    "shell": "-s",
    "preserve-env": "-E",
    "set-home": "-H",
    "non-interactive": "-n",
    "stdin": "-S",
    "validate": "-v",
    "list": "-l",
    "reset-timestamp": "-k",
}
_USAGE = "usage: sudo [-u USER] [-i | -s] [NAME=VALUE]... COMMAND [ARGUMENT]..."
_NO_SYSTEM = """this workspace sees its server's system, which it cannot change.
For a system of its own, add this to kimchi_workspace.yaml and teleport to a new workspace:

  packages: []    # or those that it needs, as in [postgresql, libpq-dev]"""
_SET_ASIDE = "this workspace did not start on its own system. Its next wake tries again."
_APT_INSTALL = re.compile(r"\bapt(-get)?\s.*\b((re)?install|upgrade|build-dep)\b", re.DOTALL)


def _options(words: list[str]) -> tuple[dict[str, str], list[str]]:
    # Every variable is kept anyway, and getopt has no optional values.
    words = ["-E" if each.startswith("--preserve-env=") else each for each in words[:1]] + words[1:]
    try:
        given, command = getopt.getopt(words, "u:g:p:isEHnSvlkKA", list(_LONG))
    except getopt.GetoptError as error:
        sys.exit(f"sudo: {error}\n{_USAGE}")
    short = {f"--{name.rstrip('=')}": letter for name, letter in _LONG.items()}
    return {short.get(name, name): value for name, value in given}, command


def _user(name: str) -> pwd.struct_passwd:
    if name == "root":  # An image need not list it.
        return pwd.struct_passwd(("root", "x", 0, 0, "", "/root", "/bin/bash"))
    try:
        return pwd.getpwuid(int(name[1:])) if re.fullmatch(r"#\d+", name) else pwd.getpwnam(name)
    except (KeyError, OverflowError):
        sys.exit(f"sudo: unknown user {name!r}")


def _own_the_system() -> None:
    if own_system.is_in_use():
        return
    from onggi_worker.rootfs.borrowed import make_own

    fcntl.flock(lock := os.open(OWN_SYSTEM, os.O_RDONLY), fcntl.LOCK_EX)
    try:
        if not own_system.is_in_use():
            if sys.stderr.isatty():
                print("sudo: copying the system to this workspace's volume, once.", file=sys.stderr)
            make_own()
    except OSError as error:
        sys.exit(f"sudo: cannot copy the system to this workspace's volume: {error}")
    finally:
        os.close(lock)


def _prepare_apt(variables: dict[str, str]) -> None:
    """Images come with no package lists, and many packages' scripts need fakeroot."""

    def apt(*arguments: str) -> None:
        script = f"exec apt-get -qq {shlex.join(arguments)} </dev/null >/dev/null"
        pretence.run_as(_user("root"), ["/bin/sh", "-c", script], variables | quiet)

    def has_lists() -> bool:
        return bool(glob.glob("/var/lib/apt/lists/*_Packages*"))

    quiet = {"DEBIAN_FRONTEND": "noninteractive"}
    if not has_lists():
        apt("update")
    if has_lists() and not pretence.find_fakeroot():
        apt("install", "--no-install-recommends", "fakeroot")


def main() -> int:
    options, command = _options(sys.argv[1:])
    if not own_system.can_be_changed():
        sys.exit(f"sudo: {_SET_ASIDE if os.path.lexists(SYSTEM_SET_ASIDE) else _NO_SYSTEM}")
    user = _user(options.get("-u", "root"))
    variables = dict(os.environ) | {"USER": user.pw_name, "LOGNAME": user.pw_name}
    variables |= {"SUDO_USER": "sandbox", "SUDO_UID": "1000", "SUDO_GID": "1000"}
    while command and (setting := re.fullmatch(r"(\w+)=(.*)", command[0], re.DOTALL)):
        variables[setting[1]], command = setting[2], command[1:]
    if options.keys() & {"-i", "-s"}:
        shell = ["/bin/bash", *(["-l"] if "-i" in options else [])]
        command = [*shell, "-c", shlex.join(command)] if command else shell
    if "-l" in options or (not command and options.keys() & {"-v", "-k", "-K"}):
        return 0
    if not command:
        sys.exit(_USAGE)
    _own_the_system()
    # `service` would run the script with no variables, and so without fakeroot.
    if command[0] == "service" and os.path.isfile(script := f"/etc/init.d/{''.join(command[1:2])}"):
        command = [script, *command[2:]]
    if _APT_INSTALL.search(" ".join(command)) and os.path.exists("/usr/bin/apt-get"):
        _prepare_apt(variables)
    try:
        return pretence.run_as(user, command, variables)
    except FileNotFoundError:
        sys.exit(f"sudo: {command[0]}: command not found")
    except OSError as error:
        sys.exit(f"sudo: {command[0]}: {error.strerror}")


if __name__ == "__main__":
    sys.exit(main())
