"""What all of one client's objects share: the server, and where progress goes."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from onggi import client, output
from onggi.errors import ApiError, ConsentError, UsageError
from onggi.sdk.wording import for_programs
from onggi.trees.locking import taking_turns

log = logging.getLogger("onggi")
log.addHandler(logging.NullHandler())


def log_progress(text: str) -> None:
    log.log(logging.WARNING if text.startswith("warning: ") else logging.INFO, "%s", text)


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
