"""Remembers whether a git token or a model's key may be forwarded from every repository."""

import os
import re
import shutil
from dataclasses import dataclass, replace
from typing import Literal

from onggi.state import answers
from onggi.ui.reporter import note, warn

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

    def forget(self) -> bool:
        """Gives False if no repository had an answer. The host may be spelt as a user types it."""
        typed = replace(self, host=self.host.lower().removesuffix(":443"))
        in_projects = answers.forget_in_every_project(typed.subject, self.server)
        return answers.forget(typed._key) or in_projects

    @property
    def subject(self) -> str:
        return f"{self.kind} for {self.host}"

    @property
    def _key(self) -> str:
        return f"{self.subject} to {self.server}"


def checked_token(typed: str) -> str | None:
    """A prompt hides what is typed, so a user who types ahead cannot see where the line goes."""
    if _TOKEN.fullmatch(typed) and not (shutil.which(typed) or os.path.exists(typed)):
        return typed
    if typed:
        warn("what you typed looks like a command and not like a token, so it was not forwarded")
    return None
