"""Replaces `pyghostty._ffi`, with libghostty's C declarations parsed ahead of time.

The original parses them at every start, which takes 0.1 s and leaves the parser in memory.
"""

import functools
import importlib.util
import sys
from pathlib import Path
from typing import Any

from onggi_common.screen.declarations import ffi as ffi


class GhosttyError(RuntimeError):
    pass


def _library() -> Path:
    package = importlib.util.find_spec("pyghostty")
    assert package
    assert package.origin
    suffix = "dylib" if sys.platform == "darwin" else "so"
    return Path(package.origin).parent / "_lib" / f"libghostty-vt.{suffix}"


lib = ffi.dlopen(str(_library()))


def check(result: int, call: str) -> None:
    if result != lib.GHOSTTY_SUCCESS:
        raise GhosttyError(f"{call} failed: {result}")


@functools.cache
def union_fn(name: str, signature: str) -> Any:
    """Retypes a function to take a struct in place of a union, which cffi cannot pass."""
    return ffi.cast(signature, ffi.addressof(lib, name))
