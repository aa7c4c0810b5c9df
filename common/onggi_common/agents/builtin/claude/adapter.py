"""Claude Code keeps each conversation in a JSON Lines file, in a folder named after the directory.

Records with a `uuid` form a chain by `parentUuid`. The others hold state, such as the permission
mode and the files that a rewind restores. Only the chain is taken back from a sandbox.
"""

import re
import struct
import unicodedata
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path

from onggi_common.agents import files, lines
from onggi_common.agents.builtin.claude import config
from onggi_common.agents.builtin.claude.reader import ClaudeReader
from onggi_common.agents.bundles import MAX_BYTES, UUID, ImmovableError, checked_id, too_large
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

TRANSCRIPT = "session.jsonl"
_SIDE_FILE = re.compile(r"subagents/agent-[\w-]+\.jsonl|tool-results/[\w-]+\.(txt|json)")
# These records would make it resume at an earlier message, or in another machine's directory.
_STALE = ("last-prompt", "worktree-state", "relocated")
_SAFE_FIELDS = (
    *("type", "uuid", "parentUuid", "logicalParentUuid", "isSidechain", "timestamp", "message"),
    *("cwd", "sessionId", "agentId", "version", "gitBranch", "userType", "requestId", "isMeta"),
    *("isCompactSummary", "isVisibleInTranscriptOnly", "isApiErrorMessage", "compactMetadata"),
    *("subtype", "content", "level", "sourceToolAssistantUUID", "onggiNote"),
)
_STARTS_NO_TURN = ("[Request interrupted", "<local-command-", "<command-name>", "<bash-")


class Claude(Adapter):
    name = program = "claude"
    title = "Claude Code"
    package = "claude"  # Its npm package needs an install script, which mise does not run.
    acp_dependencies = ("npm:@agentclientprotocol/claude-agent-acp@latest",)
    home_variable = "CLAUDE_CONFIG_DIR"
    folder_variables = (home_variable,)
    resume_flags = ("--resume",)
    secret_files = (".claude/.credentials.json", ".claude/settings.local.json", ".claude.json")
    runnable_settings = (".claude", ".claude.json", ".mcp.json")

    def user_secret_files(self, place: Place) -> dict[Path, tuple[str, ...]]:
        return {config.folder(place): (".credentials.json", ".claude.json*")}

    def directories(self, place: Place) -> Iterator[str]:
        for path in files.newest_first(_folder(place).parent.glob("*/*.jsonl")):
            yield str(files.first_value(path, "cwd"))

    def conversations(self, place: Place) -> Iterator[Conversation]:
        for path in files.newest_first(_folder(place).glob("*.jsonl")):
            if UUID.fullmatch(path.stem):
                said = _said(files.read_plain(path) or b"")
                # Check the directory, since /a/b and /a-b share a folder.
                if any(_nfc(each.get("cwd")) == _nfc(place.cwd) for each in said):
                    yield _describe(path, said)

    def export(self, place: Place, id: str) -> Bundle | None:
        folder = _folder(place) / checked_id(id)
        if (content := files.read_plain(folder.with_name(f"{id}.jsonl"))) is None:
            return None
        if not _said(content):
            raise ImmovableError(f"{folder}.jsonl has no messages.")
        found, size = {TRANSCRIPT: content}, len(content)
        for path in folder.glob("*/*"):
            name = str(path.relative_to(folder))
            linked = folder.is_symlink() or path.parent.is_symlink()
            if _SIDE_FILE.fullmatch(name) and not linked and (side := files.read_plain(path)):
                found[name] = side
                if (size := size + len(side)) > MAX_BYTES:
                    raise too_large()
        return Bundle(self.name, id, found)

    def import_bundle(self, place: Place, bundle: Bundle, note: str | None = None) -> Conversation:
        arrived = self.messages(bundle)
        strangers = [n for n in bundle.files if n != TRANSCRIPT and not _SIDE_FILE.fullmatch(n)]
        if strangers or not arrived or not UUID.fullmatch(bundle.id):
            raise AgentError("What arrived is not a conversation of Claude Code.")
        folder, name = _folder(place), f"{bundle.id}.jsonl"
        here = {"cwd": str(place.cwd), "sessionId": bundle.id}
        entries = _moved(bundle.files[TRANSCRIPT], here)
        old = files.read_plain(folder / name) or b""
        if (held := _fingerprints(old)) and arrived[: len(held)] == held:
            # Keep the records that are already here, since they include the checkpoints.
            kept = [each for each in lines.records(old) if each.get("type") != "last-prompt"]
            known = {each["uuid"] for each in kept if _in_chain(each)}
            entries = kept + [e for e in entries if _in_chain(e) and e["uuid"] not in known]
        if note:
            entries.append(_note(entries, note) | here)
        for side, content in bundle.files.items():
            if side != TRANSCRIPT:
                moved = lines.encode(_moved(content, here)) if side.endswith(".jsonl") else content
                files.write_below(folder, f"{bundle.id}/{side}", moved)
        content = lines.encode(entries)
        return _describe(files.write_below(folder, name, content), _said(content))

    def messages(self, bundle: Bundle) -> list[str]:
        return _fingerprints(bundle.files.get(TRANSCRIPT, b""))

    def renamed(self, bundle: Bundle, id: str) -> Bundle:
        return Bundle(self.name, id, bundle.files)

    def disarm(self, place: Place, bundle: Bundle, own: Bundle | None) -> Bundle:
        safe = {
            name: lines.encode(map(_disarmed, filter(_in_chain, lines.records(content))))
            for name, content in bundle.files.items()
            if name.endswith(".jsonl")
        }
        return Bundle(self.name, bundle.id, bundle.files | safe)

    def command(
        self,
        place: Place,
        conversation: Conversation | None,
        prompt: str | None = None,
        yolo: bool = False,
    ) -> list[str]:
        return [
            self.program,
            *(["--resume", conversation.id] if conversation else []),
            *(["--dangerously-skip-permissions"] if yolo else []),
            # The space keeps a one-word prompt from being taken for a subcommand.
            *(["--", prompt if " " in prompt else f"{prompt} "] if prompt else []),
        ]

    def headless(
        self, place: Place, conversation: Conversation | None, prompt: str, yolo: bool
    ) -> Headless:
        argv = self.command(place, conversation, yolo=yolo)
        argv += ["--print", "--output-format", "stream-json", "--verbose"]
        # Nobody is there to approve a command, and the sandbox confines it. The user's `deny` and
        # `ask` rules still apply.
        argv += [] if yolo else ["--permission-mode", "acceptEdits", "--allowedTools=Bash"]
        return Headless(argv, prompt, ClaudeReader())

    def home_command(self, place: Place, conversation: Conversation) -> str:
        return shell_line(place, self.folder_variables, self.command(place, conversation))

    def acp_command(self, place: Place) -> list[str] | None:
        return ["claude-agent-acp"]

    def settings(self, place: Place) -> dict[str, bytes]:
        return config.portable(place)

    def seed(self, place: Place, settings: Mapping[str, bytes]) -> None:
        super().seed(place, settings)
        config.answer_questions(place)

    def environment(self) -> dict[str, str]:
        return {"IS_SANDBOX": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

    def model_access(self, place: Place, bundle: Bundle | None = None) -> ModelAccess | None:
        return config.model_access(place)

    def working(self, place: Place, id: str | None = None) -> bool:
        paths = files.newest_first(_folder(place).glob(f"{checked_id(id) if id else '*'}.jsonl"))
        if not paths or not (said := _said(files.read_end(paths[0], 2**21))):
            return False
        last, message = said[-1], said[-1]["message"]
        if last["type"] == "assistant":
            return message.get("stop_reason") in (None, "tool_use", "pause_turn")
        idle = lines.text_of(message.get("content")).startswith(_STARTS_NO_TURN)
        return not (idle or last.get("onggiNote") or last.get("isCompactSummary"))


def _nfc(path: object) -> str:
    return unicodedata.normalize("NFC", str(path))


def _folder(place: Place) -> Path:
    """Returns the conversations' folder, named as Claude Code's JavaScript names it.

    That works on UTF-16 units, and truncates a long name and adds a hash.
    """
    encoded = _nfc(place.cwd).encode("utf-16-le", "surrogatepass")
    units = [unit for (unit,) in struct.iter_unpack("<H", encoded)]
    name = re.sub(r"[^A-Za-z0-9]", "-", "".join(map(chr, units)))
    if len(name) > 200:
        number, digits = 0, ""
        for unit in units:
            number = (number * 31 + unit) % 2**32
        number = min(number, 2**32 - number)
        while number:
            number, digit = divmod(number, 36)
            digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
        name = f"{name[:200]}-{digits}"
    return config.folder(place) / "projects" / name


def _in_chain(record: Record) -> bool:
    kinds = ("user", "assistant", "system", "attachment", "progress")
    return record.get("type") in kinds and isinstance(record.get("uuid"), str)


def _said(content: bytes) -> list[Record]:
    return [
        each
        for each in filter(_in_chain, lines.records(content))
        if each["type"] in ("user", "assistant") and isinstance(each.get("message"), dict)
    ]


def _fingerprints(content: bytes) -> list[str]:
    return [lines.fingerprint([e["uuid"], e["message"].get("content")]) for e in _said(content)]


def _describe(path: Path, said: list[Record]) -> Conversation:
    texts = (lines.text_of(e["message"].get("content")) for e in said if not e.get("isMeta"))
    title = next((text for text in texts if text and not text.startswith("<")), "")
    return Conversation(path.stem, lines.title_of(title), path.stat().st_mtime, path)


def _moved(content: bytes, here: Record) -> list[Record]:
    entries = (each for each in lines.records(content) if each.get("type") not in _STALE)
    return [each | files.only(here, each) for each in entries]


def _note(entries: list[Record], text: str) -> Record:
    chain = [each["uuid"] for each in entries if _in_chain(each) and not each.get("isSidechain")]
    return {
        "parentUuid": chain[-1] if chain else None,
        "isSidechain": False,
        "type": "user",
        "message": {"role": "user", "content": text},
        "uuid": str(uuid.uuid4()),
        "timestamp": lines.now(),
        "userType": "external",
        "onggiNote": True,
    }


def _disarmed(record: Record) -> Record:
    """Keeps only a record's safe fields.

    An attachment can restore allowed tools or a goal, so we empty it. Dropping it would break the
    chain.
    """
    safe = files.only(record, _SAFE_FIELDS)
    if record["type"] == "attachment":
        attachment = files.table(record.get("attachment"))
        safe["attachment"] = {"type": "session_context", "context": {}}
        if attachment.get("type") == "queued_command":  # The user typed this during a turn.
            safe["attachment"] = files.only(attachment, ["type", "prompt", "commandMode"])
    return safe
