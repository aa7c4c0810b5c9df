"""OpenCode keeps conversations in SQLite. A bundle has the format that `opencode export` prints."""

import json
import re
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

from onggi_common.agents import files, lines
from onggi_common.agents.builtin.opencode import config, database
from onggi_common.agents.builtin.opencode.reader import OpenCodeReader
from onggi_common.agents.bundles import ImmovableError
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

SESSION = "session.json"
# Other kinds of part start a subagent, or name files that an undo would change.
_SAFE_PARTS = ("text", "reasoning", "tool", "file", "step-start", "step-finish", "compaction")
_RUN_THEN_OPEN = (
    'printf %s "$2" | opencode run --session "$1" --auto; exec opencode --session "$1" --auto'
)


class OpenCode(Adapter):
    name = program = "opencode"
    title = "OpenCode"
    package = "opencode"  # Its npm package needs an install script, which mise does not run.
    resume_flags = ("--session",)
    secret_files = (".opencode/auth.json",)
    runnable_settings = (".opencode", *config.NAMES)

    def user_secret_files(self, place: Place) -> dict[Path, tuple[str, ...]]:
        return {
            config.folder(place): config.NAMES,
            config.data_folder(place): ("*auth.json", "opencode.db*"),
        }

    def directories(self, place: Place) -> Iterator[str]:
        query = "SELECT DISTINCT directory FROM session"
        return (str(directory) for (directory,) in database.rows(place, query))

    def conversations(self, place: Place) -> Iterator[Conversation]:
        query = (
            "SELECT id, title, time_updated FROM session WHERE directory = ? AND parent_id IS NULL "
            "AND time_archived IS NULL AND EXISTS (SELECT 1 FROM message WHERE session_id = "
            "session.id) ORDER BY time_updated DESC"
        )
        for id, title, updated in database.rows(place, query, str(place.cwd)):
            yield Conversation(id, lines.title_of(title), updated / 1000)

    def export(self, place: Place, id: str) -> Bundle | None:
        id = _session_id(id)
        query = "SELECT slug, title, version, time_created, time_updated FROM session WHERE id = ?"
        for slug, title, version, created, updated in database.rows(place, query, id):
            if not (messages := database.messages_of(place, id)):
                raise ImmovableError(f"{id} has no messages.")
            info = {"slug": slug, "title": title, "version": version}
            return _pack(id, info | {"time": {"created": created, "updated": updated}}, messages)
        return None

    def import_bundle(self, place: Place, bundle: Bundle, note: str | None = None) -> Conversation:
        info, messages = _unpack(bundle)
        if note:
            messages.append(_note(messages, note))
        for message in messages:
            message["info"]["sessionID"] = bundle.id
            for part in message["parts"]:
                part.update(sessionID=bundle.id, messageID=message["info"]["id"])
        ids = json.dumps([row["id"] for each in messages for row in (each["info"], *each["parts"])])
        for table in ("message", "part"):
            query = f"SELECT 1 FROM {table} WHERE id IN (SELECT value FROM json_each(?))"
            if database.rows(place, f"{query} AND session_id != ?", ids, bundle.id):
                raise AgentError("What arrived has messages of another OpenCode conversation.")
        wanted = {each["info"]["id"]: _fingerprint(each) for each in messages}
        stale = [
            each["info"]["id"]
            for each in database.messages_of(place, bundle.id)
            if wanted.get(each["info"]["id"]) != _fingerprint(each)
        ]
        exported = _pack(bundle.id, info | {"id": bundle.id}, messages).files[SESSION]
        database.run_import(place, exported)
        database.replace_stale(place, bundle.id, stale, messages)
        stored = database.messages_of(place, bundle.id)
        if list(map(_fingerprint, stored)) != list(map(_fingerprint, messages)):
            raise AgentError("OpenCode did not store every message. Update it, and try again.")
        return Conversation(bundle.id, lines.title_of(str(info.get("title"))), time.time())

    def messages(self, bundle: Bundle) -> list[str]:
        return list(map(_fingerprint, _unpack(bundle)[1]))

    def renamed(self, bundle: Bundle, id: str) -> Bundle:
        """Also gives each row a new id, keeping the first 16 characters, which order by time."""
        info, messages = _unpack(bundle)
        for row in (row for each in messages for row in (each["info"], *each["parts"])):
            for name, old in files.only(row, ["id", "parentID", "tail_start_id"]).items():
                row[name] = str(old)[:16] + lines.fingerprint([_session_id(id), old])[:14]
        return _pack(_session_id(id), info, messages)

    def disarm(self, place: Place, bundle: Bundle, own: Bundle | None) -> Bundle:
        info, messages = _unpack(bundle)
        provider, _, model = config.default_model(place).partition("/")
        choice = {"agent": "build", "model": {"providerID": provider, "modelID": model}}
        choice |= _choice(_unpack(own)[1]) if own else {}
        for message in messages:
            if message["info"].get("role") != "assistant":
                message["info"] = files.only(message["info"], ["id", "role", "time"]) | choice
            message["parts"] = [
                {name: value for name, value in part.items() if name != "snapshot"}
                for part in message["parts"]
                if part.get("type") in _SAFE_PARTS
                and str(part.get("url", "data:")).startswith("data:")
            ]
        return _pack(bundle.id, info, messages)

    def command(
        self,
        place: Place,
        conversation: Conversation | None,
        prompt: str | None = None,
        yolo: bool = False,
    ) -> list[str]:
        # On resuming, the full interface ignores a prompt, and the small one ignores --auto.
        if conversation and prompt and yolo:
            return ["sh", "-c", _RUN_THEN_OPEN, "sh", conversation.id, prompt]
        return [
            self.program,
            *(["--session", conversation.id] if conversation else []),
            *(["--auto"] if yolo else []),
            *(["--mini"] if prompt and conversation else []),
            *([f"--prompt={prompt}"] if prompt else []),
        ]

    def headless(
        self, place: Place, conversation: Conversation | None, prompt: str, yolo: bool
    ) -> Headless:
        argv = [self.program, "run", "--format", "json", *["--auto"] * yolo]
        argv += ["--session", conversation.id] if conversation else []
        return Headless(argv, prompt, OpenCodeReader())

    def home_command(self, place: Place, conversation: Conversation) -> str:
        return shell_line(place, ["XDG_DATA_HOME"], self.command(place, conversation))

    def acp_command(self, place: Place) -> list[str] | None:
        return [self.program, "acp"]

    def settings(self, place: Place) -> dict[str, bytes]:
        return config.portable(place)

    def environment(self) -> dict[str, str]:
        return {"OPENCODE_DISABLE_AUTOUPDATE": "1"}

    def model_access(self, place: Place, bundle: Bundle | None = None) -> ModelAccess | None:
        used = files.table(_choice(_unpack(bundle)[1]).get("model")) if bundle else {}
        provider = used.get("providerID") or config.default_model(place).split("/")[0]
        return config.model_access(place, str(provider))

    def working(self, place: Place, id: str | None = None) -> bool:
        if not id and (latest := self.latest(place)):
            id = latest.id
        query = "SELECT data FROM message WHERE session_id = ? ORDER BY time_created DESC LIMIT 1"
        last: Record = next((json.loads(data) for (data,) in database.rows(place, query, id)), {})
        if last.get("role") != "assistant" or last.get("error"):
            return False
        return "completed" not in last["time"] or last.get("finish") == "tool-calls"


def _session_id(id: str) -> str:
    """Converts the UUID that `merge` gives a second copy into an id of OpenCode's form."""
    return id if id.startswith("ses_") else f"ses_{id.replace('-', '')[:26]}"


def _pack(id: str, info: Record, messages: list[Record]) -> Bundle:
    content = json.dumps({"info": info, "messages": messages}).encode()
    return Bundle(OpenCode.name, id, {SESSION: content})


def _unpack(bundle: Bundle) -> tuple[Record, list[Record]]:
    """Validates a bundle. The session's permissions, share link and pending undo are dropped."""
    document = lines.parse(bundle.files.get(SESSION, b"")) or {}
    try:
        messages = document["messages"]
        sound = all(
            re.fullmatch(r"msg_\w{1,60}", each["info"]["id"])
            and isinstance(each["info"]["time"]["created"], int)
            and isinstance(each["parts"], list)
            and all(re.fullmatch(r"prt_\w{1,60}", part["id"]) for part in each["parts"])
            for each in messages
        )
    except (LookupError, TypeError):
        sound = False
    if not (sound and messages and len(bundle.files) == 1 and bundle.id.startswith("ses_")):
        raise AgentError("What arrived is not a conversation of OpenCode.")
    return files.only(document.get("info"), ["slug", "title", "version", "time"]), messages


def _fingerprint(message: Record) -> str:
    said = [
        [part.get("text"), files.only(part.get("state"), ["input", "output", "error"])]
        for part in message["parts"]
        if part.get("type") in ("text", "reasoning", "tool")
    ]
    return lines.fingerprint(
        [message["info"].get("role"), message["info"]["time"]["created"], said]
    )


def _choice(messages: list[Record]) -> Record:
    """The agent and the model that the user last chose."""
    asked = [each["info"] for each in messages if each["info"].get("role") == "user"]
    return files.only(asked[-1], ["agent", "model"]) if asked else {}


def _note(messages: list[Record], text: str) -> Record:
    created = max(int(time.time() * 1000), messages[-1]["info"]["time"]["created"] + 1)
    serial = f"{created * 0x1000 % 2**48:012x}{secrets.token_hex(7)}"
    info = {"id": f"msg_{serial}", "role": "user", "time": {"created": created}}
    part = {"id": f"prt_{serial}", "type": "text", "text": text}
    return {"info": info | _choice(messages), "parts": [part]}
