"""Installs Onggi as users do, far from the checkout, where an ordinary user can run it too."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.repositories import commit, git

CHECKOUT = Path(__file__).parents[2]
ORDINARY_UID = 54321


def run(*argv, env=None):
    done = subprocess.run(argv, capture_output=True, text=True, cwd="/", umask=0o022, env=env)
    assert done.returncode == 0, done.stdout + done.stderr


@contextlib.contextmanager
def without_npm():
    """Gives this environment with a PATH that lacks npm, Node and the means to install them."""
    hidden = {"apt-get", "brew", "dnf", "node", "nodejs", "npm", "npx", "pacman"}
    with tempfile.TemporaryDirectory() as folder:
        for directory in [*os.get_exec_path(), "/usr/sbin", "/sbin"]:
            for program in Path(directory).absolute().glob("*"):
                if program.name not in hidden:
                    with contextlib.suppress(FileExistsError):
                        Path(folder, program.name).symlink_to(program)
        yield os.environ | {"PATH": folder}


@contextlib.contextmanager
def open_directory():
    """A temporary directory that any user can enter, which pytest's own are not."""
    with tempfile.TemporaryDirectory(prefix="onggi-", dir="/tmp") as directory:
        os.chmod(directory, 0o755)
        yield Path(directory)


def scratch_checkout(path):
    """A new repository whose one commit holds the working tree as it is now."""
    listed = git(CHECKOUT, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in listed.split("\0"):
        if (CHECKOUT / name).is_file():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, path / name)
    git(path, "init", "--quiet")
    commit(path, {})
    return path


def build_wheel(source, directory):
    """By way of the source distribution, so that a file missing from either one shows."""
    with without_npm() as env:
        run(sys.executable, "-m", "build", "--outdir", directory, source, env=env)
    (wheel,) = directory.glob("*.whl")
    return wheel


def install(requirement, venv, libraries_from=None):
    """Installs into a new venv, and gives its `onggi`. Another venv can spare pip some work."""
    run(_shared_python(), "-m", "venv", "--without-pip", venv)
    if libraries_from:
        ours = shutil.ignore_patterns("onggi*")
        options = {"ignore": ours, "copy_function": os.link, "dirs_exist_ok": True}
        shutil.copytree(libraries_from / "lib", venv / "lib", **options)
    pip = (sys.executable, "-m", "pip", "--python", venv / "bin/python")
    with without_npm() as env:
        run(*pip, "install", "--constraint", CHECKOUT / "constraints.txt", requirement, env=env)
    return venv / "bin/onggi"


def _shared_python():
    """The tests' own interpreter may live in root's home."""
    check = "import ensurepip, sys; sys.exit(sys.version_info < (3, 11))"
    for python in (os.path.realpath(sys.executable), "/usr/bin/python3"):
        with contextlib.suppress(OSError):
            if subprocess.run([python, "-Ic", check], user=ORDINARY_UID, cwd="/").returncode == 0:
                return python
    raise AssertionError("no Python 3.11+ that an ordinary user can run: install python3-venv")


@contextlib.contextmanager
def ordinary_account(network, home):
    """Gives ORDINARY_UID a name, which ssh insists on, in the test network's mounts alone."""
    passwd = home.with_name("passwd")
    entry = f"ordinary:x:{ORDINARY_UID}:{ORDINARY_UID}::{home}:/bin/sh\n"
    passwd.write_text(Path("/etc/passwd").read_text() + entry)
    passwd.chmod(0o644)
    run(*network.command(["mount", "--bind", passwd, "/etc/passwd"]))
    try:
        yield
    finally:
        run(*network.command(["umount", "--lazy", "/etc/passwd"]))
