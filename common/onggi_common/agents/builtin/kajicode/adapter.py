"""KajiCode keeps each conversation in a folder, with `metadata.json` and `events.jsonl`.

Its terminal interface takes neither a conversation nor a prompt as an argument. So a prompt runs
headless first, and the user resumes with `/resume`.
"""

import shlex
import uuid
from collections.abc import Iterator
from pathlib import Path

from onggi_common.agents import files, lines
from onggi_common.agents.builtin.kajicode import providers
from onggi_common.agents.builtin.kajicode.reader import KajiCodeReader
from onggi_common.agents.bundles import checked_id
from onggi_common.agents.files import only, table
from onggi_common.agents.interface import (
    Adapter,
    AgentError,
    Bundle,
    Conversation,
    Headless,
    ModelAccess,
    Place,
    shell_line,
)
from onggi_common.agents.lines import Record

_METADATA, _EVENTS = "metadata.json", "events.jsonl"
# `permissionProfile` is left out, so that each machine keeps its own.
_PORTABLE = ("title", "createdAt", "provider", "modelId")
_EVENT = ("id", "sequence", "type", "createdAt", "payload")
_SPOKEN = ("message", "tool_call", "tool_result", "session_compaction")
_PASSIVE = ("provider_usage", "error", "harness_note")
_SECRET_FILES = ("config.json", "credentials.*", "*.secret", "*tokens.json", "envfile")


def _read(bundle: Bundle) -> tuple[Record, list[Record]]:
    metadata = lines.parse(bundle.files.get(_METADATA, b""))
    events = [only(event, _EVENT) for event in lines.records(bundle.files.get(_EVENTS, b""))]
    numbered = all(isinstance(event.get("sequence"), int) for event in events)
    if set(bundle.files) != {_METADATA, _EVENTS} or metadata is None or not (events and numbered):
        raise AgentError(f"The files of conversation {bundle.id} are empty or damaged.")
    return only(metadata, _PORTABLE), events


def _pack(id: str, metadata: Record, events: list[Record]) -> Bundle:
    content = {_METADATA: lines.encode([metadata]), _EVENTS: lines.encode(events)}
    return Bundle(KajiCode.name, id, content)


def _is_note(event: Record) -> bool:
    return table(event.get("payload")).get("source") == "onggi"


def _is_message(event: Record) -> bool:
    return event.get("type") in _SPOKEN and not _is_note(event)


def _mid_turn(latest_first: list[Record]) -> bool | None:
    for event in latest_first:
        if _is_note(event) or event.get("type") in ("error", "permission_request"):
            return False
        if event.get("type") == "message":
            return table(event.get("payload")).get("role") in ("user", "ask_user_answers")
        if event.get("type") in ("tool_call", "tool_result", "permission_decision"):
            return True
    return None


def _metadata(folder: Path) -> Record:
    return lines.parse(files.read_plain(folder / _METADATA) or b"") or {}


def _conversation(folder: Path) -> Conversation:
    title = lines.title_of(lines.text_of(_metadata(folder).get("title")))
    return Conversation(checked_id(folder.name), title, (folder / _EVENTS).stat().st_mtime, folder)


def _hint(id: str) -> str:
    return shlex.join(["echo", f"In KajiCode, type: /resume {id}"])


class KajiCode(Adapter):
    name = "kajicode"
    title = "KajiCode"
    program = "kajicode"
    package = "npm:@dishant0406/kajicode"
    resume_flags = ("--resume",)
    secret_files = tuple(f".kajicode/{name}" for name in _SECRET_FILES)
    runnable_settings = (".kajicode",)

    def user_secret_files(self, place: Place) -> dict[Path, tuple[str, ...]]:
        return {providers.folder(place): _SECRET_FILES}

    def _sessions(self, place: Place) -> Path:
        return place.folder("XDG_DATA_HOME", ".local/share") / "kajicode/sessions"

    def _here(self, place: Place) -> Iterator[Path]:
        for path in files.newest_first(self._sessions(place).glob(f"*/{_EVENTS}")):
            metadata = _metadata(path.parent)
            resumable = metadata.get("sessionKind") in (None, "", "fork")
            if resumable and metadata.get("cwd") == str(place.cwd):
                yield path.parent

    def directories(self, place: Place) -> Iterator[str]:
        return (str(_metadata(each).get("cwd")) for each in self._sessions(place).glob("*/"))

    def conversations(self, place: Place) -> Iterator[Conversation]:
        for folder in self._here(place):
            if any(map(_is_message, lines.records(files.read_plain(folder / _EVENTS) or b""))):
                yield _conversation(folder)

    def export(self, place: Place, id: str) -> Bundle | None:
        folder = self._sessions(place) / checked_id(id)
        if folder.is_symlink() or not folder.is_dir():
            return None
        content = {name: files.read_plain(folder / name) or b"" for name in (_METADATA, _EVENTS)}
        return _pack(id, *_read(Bundle(self.name, id, content)))

    def import_bundle(self, place: Place, bundle: Bundle, note: str | None = None) -> Conversation:
        metadata, events = _read(bundle)
        sessions, id, now = self._sessions(place), bundle.id, lines.now()
        count = max(event["sequence"] for event in events)
        if note:
            count += 1
            payload = {"role": "user", "content": note, "source": "onggi"}
            added = {"id": f"{id}:{count}", "sequence": count, "createdAt": now}
            events.append(added | {"type": "message", "payload": payload})
        metadata = _metadata(sessions / id) | metadata
        metadata |= {"sessionId": id, "cwd": str(place.cwd), "updatedAt": now}
        metadata |= {"eventCount": count, "lastEventType": events[-1].get("type")}
        content = lines.encode(event | {"sessionId": id} for event in events)
        files.write_below(sessions, f"{id}/{_EVENTS}", content)
        files.write_below(sessions, f"{id}/{_METADATA}", lines.encode([metadata]))
        return _conversation(sessions / id)

    def messages(self, bundle: Bundle) -> list[str]:
        spoken = filter(_is_message, _read(bundle)[1])
        return [lines.fingerprint(only(event, ("type", "payload"))) for event in spoken]

    def renamed(self, bundle: Bundle, id: str) -> Bundle:
        return _pack(id, *_read(bundle))

    def disarm(self, place: Place, bundle: Bundle, own: Bundle | None) -> Bundle:
        """Turns new permissions and checkpoints, which `/rewind` would write, into inert notes."""
        metadata, events = _read(bundle)
        own_metadata, own_events = _read(own) if own else ({}, [])
        known = {lines.fingerprint(event) for event in own_events}
        for event in events:
            if (
                event.get("type") not in _SPOKEN + _PASSIVE
                and lines.fingerprint(event) not in known
            ):
                held = only(event, ("type", "payload"))
                event.update(type="harness_note", payload={"held": held})
        return _pack(bundle.id, only(metadata, ("title", "createdAt")) | own_metadata, events)

    def command(
        self,
        place: Place,
        conversation: Conversation | None,
        prompt: str | None = None,
        yolo: bool = False,
    ) -> list[str]:
        unsafe = ["--skip-permissions-unsafe"] * yolo
        if not conversation and not prompt:
            return [self.program, *unsafe]
        id = conversation.id if conversation else str(uuid.uuid4())
        steps = [_hint(id), shlex.join(["exec", self.program, *unsafe])]
        if prompt:
            # A headless run is saved only if it is given an id.
            session = f"--resume={id}" if conversation else f"--init-session-id={id}"
            steps.insert(0, shlex.join([self.program, "exec", session, *unsafe, "--", prompt]))
        return ["sh", "-c", "; ".join(steps)]

    def headless(
        self, place: Place, conversation: Conversation | None, prompt: str, yolo: bool
    ) -> Headless:
        argv = [self.program, "exec", "--input-format", "stream-json", "-o", "stream-json"]
        argv += (
            ["--resume", conversation.id] if conversation else [f"--init-session-id={uuid.uuid4()}"]
        )
        argv += ["--auto", "high"] * yolo
        asked = lines.encode([{"schemaVersion": 2, "type": "prompt", "content": prompt}])
        return Headless(argv, asked.decode(), KajiCodeReader())

    def home_command(self, place: Place, conversation: Conversation) -> str:
        start = shell_line(place, ("XDG_DATA_HOME",), [self.program])
        return f"{_hint(conversation.id)} && {start}"

    def acp_command(self, place: Place) -> list[str] | None:
        return [self.program, "acp"]

    def settings(self, place: Place) -> dict[str, bytes]:
        there = ".config/kajicode"
        config = files.encode_settings(providers.without_keys(place))
        carried = files.carry(providers.folder(place), ["KAJICODE.md"], there)
        return carried | {f"{there}/config.json": config}

    def model_access(self, place: Place, bundle: Bundle | None = None) -> ModelAccess | None:
        """Ignores `bundle`, since a resumed conversation always uses the active provider."""
        return providers.access(place)

    def working(self, place: Place, id: str | None = None) -> bool:
        folder = next((each for each in self._here(place) if id in (None, each.name)), None)
        return folder is not None and files.ask_end(folder / _EVENTS, _mid_turn)
