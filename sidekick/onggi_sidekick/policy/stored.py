"""Keeps the current policy in a file, so that a restarted sidekick needs no controller.

The policy holds secrets, so the file is on a tmpfs that lasts only as long as the sandbox.
"""

import contextlib
import json
import logging
from collections.abc import Callable
from pathlib import Path

from onggi_common.channel.framing import Message
from onggi_sidekick.policy.rules import Policy, parse_policy

log = logging.getLogger(__name__)


class StoredPolicy:
    def __init__(self, directory: Path) -> None:
        self._path = directory / "policy.v1.json"
        self.current: Policy | None = None
        self.listeners: list[Callable[[], None]] = []
        with contextlib.suppress(FileNotFoundError, ValueError):
            self.current = parse_policy(json.loads(self._path.read_bytes()))
        self._saved = self.current

    def replace(self, settings: Message) -> None:
        """Applies and saves new settings. Malformed ones raise ValueError, and change nothing."""
        self.current = parse_policy(settings)
        for listener in self.listeners:
            listener()
        if self.current == self._saved:
            return
        self._saved = None
        try:
            self._write(json.dumps(settings))
            self._saved = self.current
        except OSError as error:
            # The new rules still apply. Remove the file, so that a restart cannot revive old ones.
            self._path.unlink(missing_ok=True)
            log.warning("the policy is not saved, so a restart will refuse everything: %s", error)

    def _write(self, text: str) -> None:
        draft = self._path.with_suffix(".draft")
        draft.touch(mode=0o600)
        draft.write_text(text)
        draft.replace(self._path)
