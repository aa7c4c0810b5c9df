"""Codex keeps each conversation in a JSON Lines file called a rollout, in folders by date.

Codex indexes a rollout by byte offset, so we append a longer copy's new records to the existing
file. Resuming restores a rollout's last provider and approval policy, so we never take those back
from a sandbox.
"""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path

from onggi_common.agents import files, lines
from onggi_common.agents.builtin.codex import config
from onggi_common.agents.builtin.codex.reader import CodexReader
from onggi_common.agents.bundles import UUID, ImmovableError, checked_id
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

ROLLOUT = "rollout.jsonl"
_YOLO = "--dangerously-bypass-approvals-and-sandbox"
# As a flag, this overrides both a resumed conversation and the project's own settings.
_FENCED = f"--sandbox={config.FENCED}"
_MESSAGES = ("response_item", "compacted")
_TURN_EDGES = ("task_started", "task_complete", "turn_aborted")
_SAFE_EVENTS = (
    *_TURN_EDGES,
    *("item_completed", "token_count", "user_message", "agent_message", "agent_reasoning"),
    *("thread_rolled_back", "context_compacted"),
)
_SAFE_HEADER = (
    *("id", "session_id", "timestamp", "cwd", "originator", "cli_version"),
    *("history_mode", "context_window"),
)


class _TokenCount:
    """Follows the running total of tokens in a conversation's file, reading each line once."""

    def __init__(self, place: Place) -> None:
        self._place, self._position, self._count = place, 0, 0
        self._path: Path | None = None

    def __call__(self, id: str) -> int:
        self._path = self._path or next(iter(_rollouts(self._place, id)), None)
        if not self._path:
            return 0
        with self._path.open("rb") as file:
            file.seek(self._position)
            while (line := file.readline()).endswith(b"\n"):
                self._position += len(line)
                match lines.parse(line):
                    case {"payload": {"type": "token_count", "info": {"total_token_usage": usage}}}:
                        self._count = CodexReader.counted(usage)
        return self._count


class Codex(Adapter):
    name = program = "codex"
    title = "Codex"
    package = "npm:@openai/codex"
    acp_dependencies = ("npm:@agentclientprotocol/codex-acp@latest",)
    home_variable = "CODEX_HOME"
    folder_variables = (home_variable,)
    resume_flags = ("resume",)
    secret_files = (".codex/auth.json",)
    runnable_settings = (".codex",)

    def user_secret_files(self, place: Place) -> dict[Path, tuple[str, ...]]:
        return {config.folder(place): ("auth.json", ".credentials.json")}

    def directories(self, place: Place) -> Iterator[str]:
        return (str(_header(path).get("cwd")) for path in _rollouts(place))

    def conversations(self, place: Place) -> Iterator[Conversation]:
        for path in filter(lambda path: _belongs(path, place), _rollouts(place)):
            entries = _entries(files.read_plain(path))
            if _fingerprints(entries):
                yield _describe(path, entries)

    def export(self, place: Place, id: str) -> Bundle | None:
        if not (paths := _rollouts(place, id)):
            if any(_store(place).glob(f"*/*/*/rollout-*-{id}.jsonl.zst")):
                raise AgentError(f"Codex has compressed {id}. Run `codex resume {id}` once first.")
            return None
        content = files.read_plain(paths[0]) or b""
        if not _fingerprints(entries := _entries(content)):
            raise ImmovableError(f"{paths[0]} has no messages.")
        if entries[0]["payload"].get("history_base"):
            raise ImmovableError(
                f"Conversation {id} is a branch whose start Codex keeps in another file, so it "
                "cannot move."
            )
        return Bundle(self.name, id, {ROLLOUT: content})

    def import_bundle(self, place: Place, bundle: Bundle, note: str | None = None) -> Conversation:
        entries = _entries(bundle.files.get(ROLLOUT))
        arrived = _fingerprints(entries)
        if set(bundle.files) != {ROLLOUT} or not arrived or not UUID.fullmatch(bundle.id):
            raise AgentError("What arrived is not a conversation of Codex.")
        numbered = "ordinal" in entries[0]
        _move(entries, place, bundle.id)
        name = f"{datetime.now(UTC):%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S}-{bundle.id}.jsonl"
        start, ordinal = b"", 0
        for path in _rollouts(place, bundle.id)[:1]:
            name, old = str(path.relative_to(_store(place))), files.read_plain(path) or b""
            kept = _entries(old)
            if (held := _fingerprints(kept)) and arrived[: len(held)] == held:
                start, entries = old.removesuffix(b"\n") + b"\n", _after(entries, kept)
                last = kept[-1].get("ordinal")
                numbered, ordinal = (True, last + 1) if isinstance(last, int) else (False, 0)
        if note:
            content = [{"type": "input_text", "text": note}]
            payload = {"type": "message", "role": "user", "content": content}
            entries.append({"timestamp": lines.now(), "type": "response_item", "payload": payload})
        if numbered:
            entries = [each | {"ordinal": n} for n, each in enumerate(entries, ordinal)]
        whole = start + lines.encode(entries)
        return _describe(files.write_below(_store(place), name, whole), _entries(whole))

    def messages(self, bundle: Bundle) -> list[str]:
        return _fingerprints(_entries(bundle.files.get(ROLLOUT)))

    def renamed(self, bundle: Bundle, id: str) -> Bundle:
        return Bundle(self.name, id, bundle.files)

    def disarm(self, place: Place, bundle: Bundle, own: Bundle | None) -> Bundle:
        entries = _entries(bundle.files.get(ROLLOUT))
        safe = [e for e in entries if e["type"] in _MESSAGES or _event(e) in _SAFE_EVENTS]
        for header in entries[:1]:
            provider = _provider(own) or config.default_provider(place)
            payload = files.only(header["payload"], _SAFE_HEADER)
            payload |= {"source": "cli", "model_provider": provider}
            safe.insert(0, header | {"payload": payload})
        return Bundle(self.name, bundle.id, bundle.files | {ROLLOUT: lines.encode(safe)})

    def command(
        self,
        place: Place,
        conversation: Conversation | None,
        prompt: str | None = None,
        yolo: bool = False,
    ) -> list[str]:
        return [
            self.program,
            *(["resume", conversation.id] if conversation else []),
            _YOLO if yolo else _FENCED,
            *(["--", prompt] if prompt else []),
        ]

    def headless(
        self, place: Place, conversation: Conversation | None, prompt: str, yolo: bool
    ) -> Headless:
        argv = [self.program, "exec", "--json", "--skip-git-repo-check", _YOLO if yolo else _FENCED]
        argv += ["resume", conversation.id] if conversation else []
        saved = _TokenCount(place)
        reader = CodexReader(saved(conversation.id) if conversation else 0, saved)
        return Headless([*argv, "-"], prompt, reader)

    def home_command(self, place: Place, conversation: Conversation) -> str:
        return shell_line(place, self.folder_variables, [self.program, "resume", conversation.id])

    def acp_command(self, place: Place) -> list[str] | None:
        return ["codex-acp"]

    def settings(self, place: Place) -> dict[str, bytes]:
        return config.portable(place)

    def seed(self, place: Place, settings: Mapping[str, bytes]) -> None:
        super().seed(place, config.with_trust(place, settings))

    def model_access(self, place: Place, bundle: Bundle | None = None) -> ModelAccess | None:
        provider = _provider(bundle) or config.default_provider(place)
        return config.model_access(place, provider)

    def working(self, place: Place, id: str | None = None) -> bool:
        path = next((each for each in _rollouts(place, id) if _belongs(each, place)), None)
        end = files.read_end(path, 2**21) if path else b""
        seen = [_event(each) for each in lines.records(end)]
        edges = [each for each in seen if each in _TURN_EDGES]
        # If no turn starts or ends in what we read, the turn began before it.
        return edges[-1] == "task_started" if edges else "item_completed" in seen


def _store(place: Place) -> Path:
    return config.folder(place) / "sessions"


def _rollouts(place: Place, id: str | None = None) -> list[Path]:
    ending = f"-{checked_id(id)}*" if id else ""
    return files.newest_first(_store(place).glob(f"*/*/*/rollout-*{ending}.jsonl"))


def _header(path: Path) -> Record:
    with path.open("rb") as file:
        return files.table((lines.parse(file.readline(2**20)) or {}).get("payload"))


def _belongs(path: Path, place: Place) -> bool:
    header = _header(path)
    by_subagent = "subagent" in files.table(header.get("source"))
    named = UUID.fullmatch(str(header.get("id")))
    return bool(named) and header.get("cwd") == str(place.cwd) and not by_subagent


def _entries(content: bytes | None) -> list[Record]:
    """Returns a rollout's entries, or none if it does not start with a header."""
    found = lines.records(content or b"")
    entries = [each for each in found if "type" in each and isinstance(each.get("payload"), dict)]
    return entries if entries and entries[0]["type"] == "session_meta" else []


def _event(record: Record) -> object:
    return record.get("type") == "event_msg" and files.table(record.get("payload")).get("type")


def _fingerprints(entries: list[Record]) -> list[str]:
    return [lines.fingerprint(each["payload"]) for each in entries if each["type"] in _MESSAGES]


def _provider(bundle: Bundle | None) -> str | None:
    entries = _entries(bundle.files.get(ROLLOUT)) if bundle else []
    provider = entries[0]["payload"].get("model_provider") if entries else None
    return provider if isinstance(provider, str) else None


def _describe(path: Path, entries: list[Record]) -> Conversation:
    asked = (each["payload"] for each in entries if each["payload"].get("role") == "user")
    texts = (lines.text_of(each.get("content")) for each in asked)
    title = lines.title_of(next((t for t in texts if not t.startswith(("<", "# AGENTS.md"))), ""))
    return Conversation(
        checked_id(entries[0]["payload"].get("id")), title, path.stat().st_mtime, path
    )


def _move(entries: list[Record], place: Place, id: str) -> None:
    here = {"cwd": str(place.cwd), "thread_id": id, "session_id": id}
    roots = dict.fromkeys(["runtime_workspace_roots", "workspace_roots"], (str(place.cwd),))
    stand_in = config.has_stand_in(place)
    entries[0]["payload"]["id"] = id
    for payload in (each["payload"] for each in entries if each["type"] not in _MESSAGES):
        for part in (payload, files.table(payload.get("thread_settings"))):
            part.update(files.only(here | roots, part))
            for name in ("model_provider", "model_provider_id"):
                if stand_in and part.get(name) == "openai":
                    part[name] = config.STAND_IN


def _after(entries: list[Record], kept: list[Record]) -> list[Record]:
    """Returns the entries that `kept` lacks. Their messages must start with those of `kept`."""

    def mark(record: Record) -> str:
        return repr((record.get("timestamp"), record["type"], record["payload"].get("type")))

    places = [index for index, each in enumerate(entries) if each["type"] in _MESSAGES]
    known, rest = set(map(mark, kept)), entries[places[len(_fingerprints(kept)) - 1] + 1 :]
    return [each for each in rest if each["type"] in _MESSAGES or mark(each) not in known]
