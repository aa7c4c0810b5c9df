"""Scripts that run our Python, git and rsync on the base system, whatever the workspace's own is.

Each calls the base's dynamic loader by hand, so no library of the workspace's is loaded and no
variable reaches the program's children. That needs glibc 2.33 or later in the base.

`python -m onggi_common.system.launchers` writes them for Onggi's image.
"""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from onggi_common.sandbox import BASE_PROGRAMS, BASE_SYSTEM, SYSTEM_PATH

_PROGRAMS = ("bash", "git", "git-lfs", "rsync")
# `load NAME PROGRAM ARGUMENTS`. The kernel names a process after the link that it was started by.
_LOAD = """load() {{
  unset LD_PRELOAD
  exec "{bin}/loaders/${{1##*/}}" --inhibit-cache --library-path "$onggi_libraries"{libraries} \\
    --argv0 "$@"
}}
"""
_GIT = (
    f"export GIT_EXEC_PATH={BASE_PROGRAMS}/git-core\n"
    f'export GIT_TEMPLATE_DIR="${{GIT_TEMPLATE_DIR-{BASE_SYSTEM}/usr/share/git-core/templates}}"\n'
)
# On the host, -B leaves all bytecode to compileall, so no other process's umask hides a folder.
PYTHON_LAUNCHER = f"""#!/bin/sh
if [ -e {BASE_PROGRAMS}/load ]; then
  . {BASE_PROGRAMS}/load
  onggi_libraries="${{0%/bin/python}}/lib:"
  load "$0" "${{0%/bin/python}}/libexec/python" "$@"
fi
LD_LIBRARY_PATH="${{0%/bin/python}}/lib" exec "${{0%/bin/python}}/libexec/python" -B "$@"
"""


def write_launchers(folder: Path) -> None:
    """Writes what a sandbox sees at BASE_PROGRAMS, for this machine's system as the base."""
    for each in (folder, folder / "loaders", folder / "git-core"):
        each.mkdir()
        each.chmod(0o755)
    loader, libc = _mapped(r"ld-linux[^/]*|ld-2[.\d]+so"), _mapped(r"libc(\.so\.6|-2[.\d]+so)")
    libraries = ":".join(map(_in_base, (os.path.dirname(libc), "/usr/lib", "/usr/local/lib")))
    _write(folder / "load", _LOAD.format(bin=BASE_PROGRAMS, libraries=shlex.quote(libraries)))
    found = {name: shutil.which(name, path=SYSTEM_PATH) for name in _PROGRAMS}
    programs = {folder / name: path for name, path in found.items() if path}
    if git := found["git"]:
        helpers = subprocess.check_output([git, "--exec-path"], env={}, text=True).strip()
        programs |= {folder / "git-core" / each.name: each.path for each in os.scandir(helpers)}
    for name in {"python", *(each.name for each in programs)}:
        (folder / "loaders" / name).symlink_to(_in_base(loader))
    for launcher, program in programs.items():
        if not _is_binary(program):
            launcher.symlink_to(_in_base(program))
            continue
        settings = _GIT if launcher.name.startswith("git") else ""
        command = f'load "$0" {shlex.quote(_in_base(program))} "$@"'
        _write(launcher, f"#!/bin/sh\n. {BASE_PROGRAMS}/load\n{settings}{command}\n")


def _mapped(name: str) -> str:
    found = re.search(
        rf"(/\S*/(?:{name}))( \(deleted\))?$", Path("/proc/self/maps").read_text(), re.M
    )
    if not found:
        raise OSError("a system of its own needs a server whose Python runs on glibc")
    return found[1]


def _in_base(path: str) -> str:
    return BASE_SYSTEM + os.path.realpath(path).removeprefix(BASE_SYSTEM)


def _is_binary(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"


def _write(path: Path, text: str) -> None:
    path.write_text(text)
    path.chmod(0o755)


if __name__ == "__main__":
    write_launchers(Path(BASE_PROGRAMS))
    _write(Path("/opt/onggi/bin/python"), PYTHON_LAUNCHER)
