"""A bundle is a self-contained Python with our code, which a sandbox sees at /opt/onggi.

Each version gets a bundle of its own, named by a hash of its content, so that neither an upgrade
nor the user's umask can break a running sandbox. The controller and each sandbox hold a shared lock
on the bundle that they use, and unlocked bundles are removed. Only bytecode and mise are added to a
bundle after it is built; `mise_download` explains the latter.
"""

import contextlib
import fcntl
import hashlib
import os
import re
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from onggi_common import mise
from onggi_common.home.flush import flush_file_system
from onggi_common.system.launchers import PYTHON_LAUNCHER
from onggi_controller.runtimes.local import host, interpreter, mise_download
from onggi_controller.runtimes.local.removal import remove_tree

# conda's extension modules look for their shared libraries two folders up, which must be lib/.
_EXTENSIONS = "lib/python/lib-dynload"
# Beside an interpreter, this file sets its whole search path and puts it in isolated mode.
_SEARCH_PATH = f"../lib/python\n../{_EXTENSIONS}\n../packages\n"
_OTHER_BYTECODE = re.compile(rf".*(?<!\.{sys.implementation.cache_tag})\.pyc")


class CodeBundle:
    """The bundle of the running version, made if need be and held until `close`."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(mode=0o700, exist_ok=True)
        self.path = directory / _content_key()
        turn = _lock(directory, fcntl.LOCK_EX)
        try:
            if not self.path.exists():
                draft = directory / "draft"
                remove_tree(draft)
                _build(draft, mise_download.find(directory.parent))
                flush_file_system(draft)  # or a power cut could empty its files under this name
                draft.rename(self.path)
            self.lock = _lock(self.path, fcntl.LOCK_SH)
            _prune(directory)
        finally:
            os.close(turn)
        self._compiler = self._compile()
        self._mise = mise_download.MiseInstaller(directory.parent, self.path)
        self.provide_mise()

    def provide_mise(self) -> None:
        """Starts to download mise if the bundle lacks it. A call after a failure tries again."""
        self._mise.start()

    def _compile(self) -> subprocess.Popen[bytes]:
        """Fill in missing bytecode in the background, which the first start need not wait for."""
        folders = [self.path / "packages", self.path / "lib/python"]
        return subprocess.Popen(
            [host.tool("nice"), self.path / "bin/python", "-m", "compileall", "-qq", *folders],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={},
            umask=0o022,
        )

    def close(self) -> None:
        self._mise.close()
        self._compiler.kill()
        self._compiler.wait()
        os.close(self.lock)


def _lock(path: Path, operation: int) -> int:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, operation)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _prune(directory: Path) -> None:
    for each in list(directory.iterdir()):
        with contextlib.suppress(OSError):
            os.close(_lock(each, fcntl.LOCK_EX | fcntl.LOCK_NB))
            remove_tree(each.rename(directory / "draft"))  # half a bundle must not keep its name


def _content_key() -> str:
    program = interpreter.program()
    versions = [(each.name, each.version) for each in interpreter.distributions()]
    digest = hashlib.sha256(ascii((program, program.stat().st_mtime_ns, versions)).encode())
    for layout in (__file__, mise_download.__file__):  # They decide what goes where.
        digest.update(Path(layout).read_bytes())
    for package in interpreter.our_packages():
        for file in sorted(package.rglob("*")):
            if file.is_file() and file.parent.name != "__pycache__":
                digest.update(ascii((file.relative_to(package.parent), file.read_bytes())).encode())
    return digest.hexdigest()[:16]


def _build(root: Path, mise_program: Path | None) -> None:
    for folder in ("", "bin", "libexec", "lib", "lib/python", _EXTENSIONS, "packages"):
        _make_folder(root / folder)
    paths = dict.fromkeys(("bin/python._pth", "libexec/python._pth"), _SEARCH_PATH)
    for name, text in (paths | {"bin/python": PYTHON_LAUNCHER}).items():
        (root / name).write_text(text)
        (root / name).chmod(0o755)
    _place(interpreter.program(), root / "libexec/python", link=True)
    if mise_program:
        _place(mise_program, root / mise.PROGRAM, link=True)
    else:
        mise_download.place_waiter(root)
    for name, library in interpreter.private_libraries().items():
        _place(library, root / "lib" / name, link=True)
    _place_all(interpreter.standard_library(), root / "lib/python", link=True)
    _place_all(interpreter.extension_modules(), root / _EXTENSIONS, link=True)
    for distribution in interpreter.distributions():
        _place_all(interpreter.top_level(distribution), root / "packages", link=True)
    # Installers replace a file, so a hard link keeps the old one; an editor may write in place.
    _place_all(interpreter.our_packages(), root / "packages", link=False)


def _make_folder(path: str | Path) -> None:
    os.makedirs(path, exist_ok=True)
    os.chmod(path, 0o755)


def _place_all(sources: Iterable[Path | os.DirEntry[str]], folder: str | Path, link: bool) -> None:
    for source in sources:
        if not _OTHER_BYTECODE.fullmatch(source.name):
            _place(source, f"{folder}/{source.name}", link)


def _place(source: Path | os.DirEntry[str], target: str | Path, link: bool) -> None:
    try:
        status = source.stat()
    except FileNotFoundError:
        return  # a dangling link
    if stat.S_ISDIR(status.st_mode):
        _make_folder(target)
        _place_all(list(os.scandir(source)), target, link)
        return
    mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
    if link and status.st_mode & 0o7 == mode & 0o7:
        with contextlib.suppress(OSError):  # on another file system, or another user's
            os.link(os.path.realpath(source) if source.is_symlink() else source, target)
            return
    shutil.copyfile(source, target)
    os.chmod(target, mode)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))  # keeps its bytecode valid
