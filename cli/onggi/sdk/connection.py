"""What all of one client's objects share: the server, and where progress goes."""

import contextlib
import itertools
import logging
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from onggi.api import client
from onggi.errors import ApiError, ConsentError, UsageError
from onggi.sdk.spelling import for_programs
from onggi.transfer.locks import taking_turns
from onggi.ui import output

log = logging.getLogger("onggi")
# A warning is laid at the first line outside these, which is the program's own.
_OUR_CODE = (f"{os.path.dirname(os.path.dirname(__file__))}{os.sep}", contextlib.__file__)


def log_progress(text: str) -> None:
    """Progress is logged. A warning is Python's own kind, which a program shows by default."""
    if not text.startswith(output.WARNING):
        log.info("%s", text)
        return
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    ours = itertools.takewhile(lambda file: file.startswith(_OUR_CODE), files)
    warnings.warn(text.removeprefix(output.WARNING), stacklevel=len(list(ours)) + 1)


@dataclass(frozen=True)
class Connection:
    api: client.Client
    listener: Callable[[str], None] | None  # None leaves the terminal to us, as in the CLI

    @contextlib.contextmanager
    def working(self) -> Iterator[client.Client]:
        if not self.listener:
            yield self.api
            return
        with output.redirected(self.listener), taking_turns():
            try:
                yield self.api
            except ConsentError as error:
                # The one question that has no safe answer but to stop.
                raise ConsentError(error.question, "Pass accept_policy=True to agree.") from None
            except (UsageError, ApiError) as error:
                error.args = (for_programs(str(error)),)
                raise
