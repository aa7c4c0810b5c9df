"""pyghostty, loaded on top of `binding`. The rest of this package imports it from here alone."""

import sys

from onggi_common.screen import binding

sys.modules.setdefault("pyghostty._ffi", binding)

from pyghostty._ffi import check, ffi, lib, union_fn  # noqa: E402
from pyghostty.core import Terminal, init_sized  # noqa: E402

__all__ = ["Terminal", "check", "ffi", "init_sized", "lib", "union_fn"]
