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
from onggi.errors import OnggiError
from onggi.sdk.spelling import as_argument
from onggi.transfer.locks import taking_turns
from onggi.ui.reporter import WARNING, CallbackReporter, reporting_to
from onggi.ui.stderr_reporter import StderrReporter

log = logging.getLogger("onggi")
# A warning points at the first line outside these files, which is the program's own.
_OUR_CODE = (f"{os.path.dirname(os.path.dirname(__file__))}{os.sep}", contextlib.__file__)


def log_progress(text: str) -> None:
    """Logs progress. A warning becomes a `UserWarning`, which Python shows by default."""
    if not text.startswith(WARNING):
        log.info("%s", text)
        return
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    ours = itertools.takewhile(lambda file: file.startswith(_OUR_CODE), files)
    warnings.warn(text.removeprefix(WARNING), stacklevel=len(list(ours)) + 1)


@dataclass(frozen=True)
class Connection:
    api: client.Client
    on_progress: Callable[[str], None] | None  # None prints and asks, as the CLI does.

    @contextlib.contextmanager
    def working(self) -> Iterator[client.Client]:
        """Surrounds each call of the SDK: it hands over the reporter, and spells the errors."""
        if not self.on_progress:
            with reporting_to(StderrReporter()):
                yield self.api
            return
        with reporting_to(CallbackReporter(self.on_progress, as_argument)), taking_turns():
            try:
                yield self.api
            except OnggiError as error:
                error.respell(as_argument)
                raise
