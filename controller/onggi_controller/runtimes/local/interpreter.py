"""Finds the parts of the running Python that a sandbox needs: program, libraries and packages."""

import importlib.metadata
import importlib.util
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

from onggi_controller.runtimes.interface import RuntimeFailedError

_OUR_PACKAGES = ("onggi_common", "onggi_schema", "onggi_sidekick", "onggi_worker")
_LIBRARIES = (
    "asyncssh",
    "cryptography",
    "dnspython",
    "h11",
    "h2",
    "pyghostty",
    "uvloop",
    "zstandard",
)
_UNWANTED = re.compile(
    r"(site|dist)-packages|config-.*|sitecustomize.*|_?test.*|_?tkinter.*|turtle.*"
    r"|ensurepip|idlelib|lib2to3|lib-dynload|pydoc_data"
)


def program() -> Path:
    # In a venv made with --copies, sys.executable is a copy that is far from its libraries.
    return Path(getattr(sys, "_base_executable", sys.executable)).resolve()


def _wanted(directory: Path) -> list[Path]:
    entries = directory.iterdir() if directory.is_dir() else ()
    return [each for each in entries if not _UNWANTED.fullmatch(each.name)]


def standard_library() -> list[Path]:
    return _wanted(Path(sysconfig.get_path("stdlib")))


def extension_modules() -> list[Path]:
    return [
        module
        for each in sys.path
        if each.endswith("lib-dynload")
        for module in _wanted(Path(each))
    ]


def private_libraries() -> dict[str, Path]:
    """The shared libraries that the interpreter loads from outside the system's folders."""
    modules = extension_modules()
    # This does what `ldd` does, for the program and all its modules in one run.
    trace = subprocess.run(
        [program()],
        cwd=modules[0].parent if modules else "/",
        env={
            "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""),
            "LD_PRELOAD": " ".join(f"./{each.name}" for each in modules),
            "LD_TRACE_LOADED_OBJECTS": "1",
        },
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    found = re.findall(r"^\t(?:\S+ => )?(/.*) \(0x", os.fsdecode(trace.stdout), re.MULTILINE)
    system = re.compile(r"(/usr)?/lib(64)?/([^/]+-linux-gnu/)?[^/]+")
    return {Path(each).name: Path(each) for each in found if not system.fullmatch(each)}


def our_packages() -> list[Path]:
    specs = (importlib.util.find_spec(name) for name in _OUR_PACKAGES)
    return [Path(spec.origin).parent for spec in specs if spec and spec.origin]


def distributions() -> list[importlib.metadata.Distribution]:
    """The libraries of the worker and the sidekick, and whatever those require."""
    found = {}
    pending = list(_LIBRARIES)
    while pending:
        try:
            distribution = importlib.metadata.distribution(pending.pop())
        except importlib.metadata.PackageNotFoundError:
            continue  # it is required on other platforms only
        if (name := distribution.name) not in found:
            found[name] = distribution
            required = (each for each in distribution.requires or () if "extra ==" not in each)
            pending += (re.split(r"[^\w.-]", each)[0] for each in required)
    return [found[name] for name in sorted(found)]


def top_level(distribution: importlib.metadata.Distribution) -> set[Path]:
    if distribution.files is None:
        raise RuntimeFailedError(
            f"{distribution.name} was installed without a list of its files. "
            "Install Onggi into a virtual environment of its own."
        )
    names = {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}
    return {Path(str(distribution.locate_file(name))) for name in names}
