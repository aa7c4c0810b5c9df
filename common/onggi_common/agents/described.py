"""The adapter for an agent that the user describes in config.toml.

Such an agent keeps each conversation in one JSON Lines file. Onggi does not know what its records
mean. So it adds no note, sends no settings, and cannot disarm a conversation that comes back.
"""

import glob
import itertools
import os
import re
import shlex
import time
from collections.abc import Iterator
from pathlib import Path

from onggi_common.agents import files, lines
from onggi_common.agents.bundles import checked_id
from onggi_common.agents.description import Description
from onggi_common.agents.interface import (
    Adapter,
    AgentError,
    Bundle,
    Conversation,
    Headless,
    ModelAccess,
    Place,
)
from onggi_common.agents.keys import access_by_variable, plain_url

_FILE = "conversation.jsonl"
_BUSY_SECONDS = 30


def _read(bundle: Bundle) -> list[lines.Record]:
    records = list(lines.records(bundle.files.get(_FILE, b"")))
    if set(bundle.files) != {_FILE} or not records:
        raise AgentError(f"The file of conversation {bundle.id} is empty or damaged.")
    return records


def _filled(words: list[str], **values: str) -> list[str]:
    return [re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), w) for w in words]


class Described(Adapter):
    def __init__(self, name: str, description: Description) -> None:
        self.name = self.title = name
        self.program = Path(description.command[0]).name
        self.package = description.package or None
        self.secret_files = tuple(description.secret_files)
        pairs = itertools.pairwise(description.resume)
        self.resume_flags = tuple(flag for flag, value in pairs if value in ("{id}", "{path}"))
        self._described = description

    def _path(self, place: Place, id: str) -> Path:
        cwd = str(place.cwd).replace("/", "-")
        return place.path(_filled([self._described.conversations], id=id, cwd=cwd)[0])

    def directories(self, place: Place) -> Iterator[str]:
        """Without a `cwd_field`, yields the project's folders as candidates.

        We cannot recover a directory from a file's path, where `/` and `-` both become `-`.
        """
        if not (field := self._described.cwd_field):
            yield from (folder for folder, _, _ in os.walk(place.cwd))
            return
        pattern = _filled([glob.escape(self._described.conversations[2:])], id="*", cwd="*")[0]
        for path in files.newest_first(place.home.glob(pattern)):
            yield str(files.first_value(path, field))

    def conversations(self, place: Place) -> Iterator[Conversation]:
        pattern, field = self._path(place, "\0"), self._described.cwd_field
        before, after = pattern.name.split("\0")
        found = pattern.parent.glob(f"{glob.escape(before)}?*{glob.escape(after)}")
        for path in files.newest_first(found):
            records = lines.records(files.read_plain(path) or b"")
            first = next((record for record in records if not field or field in record), None)
            if first is not None and (not field or first[field] == str(place.cwd)):
                id = checked_id(path.name.removeprefix(before).removesuffix(after))
                yield Conversation(id, id, path.stat().st_mtime, path)

    def export(self, place: Place, id: str) -> Bundle | None:
        if (content := files.read_plain(self._path(place, checked_id(id)))) is None:
            return None
        records = _read(Bundle(self.name, id, {_FILE: content}))
        return Bundle(self.name, id, {_FILE: lines.encode(records)})

    def import_bundle(self, place: Place, bundle: Bundle, note: str | None = None) -> Conversation:
        field, path = self._described.cwd_field, self._path(place, bundle.id)
        moved = (r | {field: str(place.cwd)} if field in r else r for r in _read(bundle))
        files.write_below(path.parent, path.name, lines.encode(moved))
        return Conversation(bundle.id, bundle.id, path.stat().st_mtime, path)

    def messages(self, bundle: Bundle) -> list[str]:
        changing = {self._described.cwd_field: None, self._described.id_field: None}
        return [lines.fingerprint(record | changing) for record in _read(bundle)]

    def renamed(self, bundle: Bundle, id: str) -> Bundle:
        field = self._described.id_field
        records = (r | {field: id} if r.get(field) == bundle.id else r for r in _read(bundle))
        return Bundle(self.name, id, {_FILE: lines.encode(records)})

    def disarm(self, place: Place, bundle: Bundle, own: Bundle | None) -> Bundle:
        return bundle

    def command(
        self,
        place: Place,
        conversation: Conversation | None,
        prompt: str | None = None,
        yolo: bool = False,
    ) -> list[str]:
        described = self._described
        for flag, asked, words in (
            ("prompt", prompt, described.prompt),
            ("yolo", yolo, described.yolo),
        ):
            if asked and not words:
                raise AgentError(f"--{flag} needs `{flag}` in [agents.{self.name}] in config.toml.")
        argv = list(described.command)
        if conversation:
            path = str(self._path(place, conversation.id))
            argv += _filled(described.resume, id=conversation.id, path=path)
        argv += described.yolo * yolo
        return argv + _filled(described.prompt, prompt=prompt) if prompt else argv

    def headless(
        self, place: Place, conversation: Conversation | None, prompt: str, yolo: bool
    ) -> Headless:
        described = self._described
        if not described.headless:
            raise AgentError(f"A run needs `headless` in [agents.{self.name}] in config.toml.")
        argv = self.command(place, conversation, yolo=yolo)
        argv += _filled(described.headless, prompt=prompt)
        return Headless(argv, "" if "{prompt}" in " ".join(described.headless) else prompt)

    def home_command(self, place: Place, conversation: Conversation) -> str:
        return shlex.join(self.command(place, conversation))

    def settings(self, place: Place) -> dict[str, bytes]:
        return {}

    def model_access(self, place: Place, bundle: Bundle | None = None) -> ModelAccess | None:
        url, variable = self._described.model_url, self._described.key_variable
        return access_by_variable(place, plain_url(url), variable) if url else None

    def working(self, place: Place, id: str | None = None) -> bool:
        found = next((each for each in self.conversations(place) if id in (None, each.id)), None)
        return found is not None and time.time() - found.modified < _BUSY_SECONDS
