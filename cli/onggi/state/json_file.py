"""The type through which the CLI reads and writes its versioned JSON files.

Each file is an object whose `format` key holds its version, and a write replaces it in one step.
The files differ in what happens when one cannot be understood, which `IfDamaged` describes.
"""

import contextlib
import enum
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from onggi.errors import OnggiError, UsageError
from onggi.ui.reporter import warn
from onggi_common.home.files import replace_privately

SET_ASIDE = ".damaged"

T = TypeVar("T")


class IfDamaged(enum.Enum):
    # A command can do without the record, so it must not stand between users and their work. A
    # record from a newer Onggi is not damaged, and stops the command with advice to upgrade.
    SET_ASIDE = enum.auto()
    # The record holds a decision about secrets, so going on without it could leak one.
    STOP = enum.auto()
    # The file holds the user's logins or answers. It stops the command too, and the user can give
    # those again, so one message serves for a damaged file and for a newer one.
    START_OVER = enum.auto()


@dataclass(frozen=True)
class JsonFile:
    path: Path
    # The end of the message about a damaged file: what the loss means, or what to do about it.
    advice: str
    # The type of each key that the file must hold.
    shape: Mapping[str, type] = field(default_factory=dict)
    if_damaged: IfDamaged = IfDamaged.SET_ASIDE
    # The version that is written. Each earlier one is still read.
    version: int = 1
    indent: int | None = None

    def read(self) -> dict[str, Any]:
        """Gives an empty record if the file is missing, or has just been set aside."""
        return self.parse(dict) or {}

    def parse(self, build: Callable[[dict[str, Any]], T]) -> T | None:
        """Gives what `build` makes of the record. If `build` fails, the file counts as damaged."""
        try:
            record = json.loads(self.path.read_bytes())
            if self._is_readable(record):
                return build(record)
        except FileNotFoundError:
            return None
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        if self.if_damaged is IfDamaged.START_OVER:
            raise UsageError(f"{self.path} is damaged or from a newer Onggi; {self.advice}")
        if self.if_damaged is IfDamaged.STOP:
            raise OnggiError(f"{self.path} is damaged. {self.advice}")
        set_aside(self.path, self.advice)
        return None

    def write(self, /, **fields: object) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        record = {"format": self.version, **fields}
        separators = None if self.indent else (",", ":")
        replace_privately(self.path, json.dumps(record, indent=self.indent, separators=separators))

    def _is_readable(self, record: dict[str, Any]) -> bool:
        version = record["format"]
        is_newer = isinstance(version, int) and version > self.version
        if is_newer and self.if_damaged is not IfDamaged.START_OVER:
            raise OnggiError(
                f"{self.path} is from another version of Onggi, a newer one. Upgrade this one."
            )
        return version in range(1, self.version + 1) and all(
            isinstance(record.get(key), kind) for key, kind in self.shape.items()
        )


def set_aside(path: Path, advice: str) -> None:
    with contextlib.suppress(FileNotFoundError):  # another command may have been quicker
        path.replace(path.with_suffix(SET_ASIDE))
        warn(f"{path} was damaged, and has been set aside. {advice}")


def load(path: Path, shape: Mapping[str, type], advice: str) -> dict[str, Any]:
    return JsonFile(path, advice, shape).read()
