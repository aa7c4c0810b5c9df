"""Asks whether a git token or a model's key may be forwarded, and remembers the answer."""

import os
import re
import shutil
from dataclasses import dataclass, replace
from typing import Literal

from onggi.state import answers
from onggi.ui.reporter import ask, note, warn

_ANSWERS = {"y": True, "yes": True, "always": True, "n": False, "no": False, "never": False}
_TOKEN = re.compile(r"\w[\w.+/=:~#!@%^,-]{7,}", re.ASCII)


@dataclass(frozen=True)
class Forwarding:
    """The question whether one host's credential may go to one server."""

    kind: Literal["git token", "model key"]
    host: str
    server: str

    def remembered(self) -> bool | None:
        return answers.remembered(self._key)

    def remember(self, answer: bool) -> None:
        answers.remember(self._key, answer)
        note(f"`onggi {self.kind.replace(' ', '-')} forget {self.host}` takes that back.")

    def ask(self, question: str) -> bool:
        answer = ""
        while answer not in _ANSWERS:
            answer = ask(f"{question} [y/N/always/never]", "no").lower()
        if answer in ("always", "never"):
            self.remember(_ANSWERS[answer])
        return _ANSWERS[answer]

    def forget(self) -> bool:
        """Gives False if there was no answer. The host may be spelt as a user types it."""
        typed = replace(self, host=self.host.lower().removesuffix(":443"))
        return answers.forget(typed._key)

    @property
    def _key(self) -> str:
        return f"{self.kind} for {self.host} to {self.server}"


def checked_token(typed: str) -> str | None:
    """A prompt hides what is typed, so a user who types ahead cannot see where the line goes."""
    if _TOKEN.fullmatch(typed) and not (shutil.which(typed) or os.path.exists(typed)):
        return typed
    if typed:
        warn("what you typed looks like a command and not like a token, so it was not forwarded")
    return None
