"""The yes and no answers that the user asked us to remember, each under a key of the asker's."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

from onggi.errors import UsageError
from onggi.ui.output import note, printable, warn
from onggi_common.home.files import holding, replace_privately
from onggi_common.home.paths import state_directory

_FORMAT = 1
_FILE = "consent.json"
_ANSWERS = {"y": True, "yes": True, "always": True, "n": False, "no": False, "never": False}
_TOKEN = re.compile(r"\w[\w.+/=:~#!@%^,-]{7,}", re.ASCII)


@dataclass(frozen=True)
class Forwarding:
    """Whether one host's credential may go to one server."""

    kind: Literal["git token", "model key"]
    host: str
    server: str

    def remembered(self) -> bool | None:
        return remembered(self._key)

    def remember(self, answer: bool) -> None:
        remember(self._key, answer)
        note(f"`onggi {self.kind.replace(' ', '-')} forget {self.host}` takes that back.")

    def ask(self, question: str) -> bool:
        import typer

        question, answer = printable(f"{question} [y/N/always/never]"), ""
        while answer not in _ANSWERS:
            answer = typer.prompt(question, "no", show_default=False, err=True).strip().lower()
        if answer in ("always", "never"):
            self.remember(_ANSWERS[answer])
        return _ANSWERS[answer]

    def forget(self) -> bool:
        """False if there was no answer. The host may be spelt as a user types it."""
        typed = replace(self, host=self.host.lower().removesuffix(":443"))
        with _changing() as answers:
            return answers.pop(typed._key, None) is not None

    @property
    def _key(self) -> str:
        return f"{self.kind} for {self.host} to {self.server}"


def hidden_line(question: str) -> str:
    import typer

    return str(typer.prompt(question, "", show_default=False, hide_input=True, err=True)).strip()


def checked_token(typed: str) -> str | None:
    """A prompt hides what is typed, so a user who types ahead cannot see where the line goes."""
    if _TOKEN.fullmatch(typed) and not (shutil.which(typed) or os.path.exists(typed)):
        return typed
    if typed:
        warn("what you typed looks like a command and not like a token, so it was not forwarded")
    return None


def remembered(key: str) -> bool | None:
    return _read().get(key)


def remember(key: str, answer: bool) -> None:
    with _changing() as answers:
        answers[key] = answer


def _read() -> dict[str, bool]:
    path = state_directory() / _FILE
    try:
        saved = json.loads(path.read_bytes())
        if saved["format"] == _FORMAT:
            return {key: answer is True for key, answer in saved["answers"].items()}
    except FileNotFoundError:
        return {}
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise UsageError(f"{path} is damaged or from a newer Onggi; remove it to be asked again")


@contextmanager
def _changing() -> Iterator[dict[str, bool]]:
    # Without the lock, another command's write could bring back a yes that was taken back.
    with holding(state_directory() / "consent.lock"):
        yield (answers := _read())
        record = {"format": _FORMAT, "answers": answers}
        replace_privately(state_directory() / _FILE, json.dumps(record, indent=2))
