"""The adapter for Pi. It also supports an isolated instance under PI_CODING_AGENT_DIR."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from onggi_common.agents import files, lines
from onggi_common.agents.builtin.pi import index, providers, session_file
from onggi_common.agents.builtin.pi.reader import PiReader
from onggi_common.agents.bundles import checked_id
from onggi_common.agents.interface import (
    Adapter,
    Bundle,
    Conversation,
    Headless,
    ModelAccess,
    Place,
    shell_line,
)

# Nothing here names a command, a path, a package or a proxy.
_SAFE_SETTINGS = """
    defaultProvider defaultModel defaultThinkingLevel modelThinkingLevels thinkingBudgets
    enabledModels hideThinkingBlock notices cacheWarming steeringMode followUpMode
    doubleEscapeAction treeFilterMode defaultTools codemode compaction branchSummary theme
    quietStartup tuiMode fullscreenExitOutput fullscreenScrollbar fullscreenCopyOnSelect
    fullscreenWheelScrollLines editorPaddingX outputPad autocompleteMaxVisible showHardwareCursor
    terminal images markdown retry enableSkillCommands collapseChangelog warnings
"""
_CARRIED = ("keybindings.json", "AGENTS.md", "themes/*.json", "prompts/*.md", "skills/**/*.md")


class Pi(Adapter):
    name = "pi"
    title = "Pi"
    program = "pi"
    package = "npm:@earendil-works/pi-coding-agent"
    acp_dependencies: tuple[str, ...] = ("npm:pi-acp@latest",)
    default_folder = ".pi/agent"
    resume_flags = ("--session",)
    folder_variables: tuple[str, ...] = ("PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR")
    home_variable: str | None = "PI_CODING_AGENT_DIR"
    secret_files: tuple[str, ...] = (".pi/**auth.json",)
    runnable_settings: tuple[str, ...] = (".pi",)

    def folder(self, place: Place) -> Path:
        return place.folder("PI_CODING_AGENT_DIR", self.default_folder)

    def user_secret_files(self, place: Place) -> dict[Path, tuple[str, ...]]:
        return {self.folder(place): ("*auth.json", "models.json", "mcp.json", "mcp-oauth/")}

    def _preferences(self, place: Place) -> lines.Record:
        return files.read_settings(self.folder(place) / "settings.json")

    def sessions_folder(self, place: Place) -> Path:
        chosen = place.env.get("PI_CODING_AGENT_SESSION_DIR")
        if chosen := chosen or self._preferences(place).get("sessionDir"):
            return place.path(str(chosen))
        encoded = re.sub(r"[/\\:]", "-", str(place.cwd).removeprefix("/"))
        return self.folder(place) / "sessions" / f"--{encoded}--"

    def _here(self, place: Place) -> Iterator[tuple[Path, str]]:
        # Two directories can share a folder, as /a/b and /a-b do.
        for path in files.newest_first(self.sessions_folder(place).glob("*.jsonl")):
            header = index.header_of(path)
            if session_file.is_header(header) and header.get("cwd") == str(place.cwd):
                yield path, header["id"]

    def _find(self, place: Place, id: str) -> Path | None:
        return index.find(self.sessions_folder(place), id)

    def directories(self, place: Place) -> Iterator[str]:
        usual = self.folder(place).glob("sessions/*/*.jsonl")
        for path in files.newest_first({*usual, *self.sessions_folder(place).glob("*.jsonl")}):
            yield str(index.header_of(path).get("cwd"))

    def conversations(self, place: Place) -> Iterator[Conversation]:
        for path, id in self._here(place):
            entries = list(lines.records(files.read_plain(path) or b""))
            if any(map(session_file.is_message, entries)):
                title = session_file.title(entries)
                yield Conversation(checked_id(id), title, path.stat().st_mtime, path)

    def export(self, place: Place, id: str) -> Bundle | None:
        if not (path := self._find(place, checked_id(id))):
            return None
        bundle = Bundle(self.name, id, {session_file.FILE: files.read_plain(path) or b""})
        return session_file.pack(self.name, *session_file.read(bundle))

    def import_bundle(self, place: Place, bundle: Bundle, note: str | None = None) -> Conversation:
        header, entries = session_file.read(bundle)
        if note:
            entries = session_file.with_note(entries, note)
        existing = self._find(place, bundle.id)
        name = (
            existing.name if existing else f"{re.sub('[:.]', '-', lines.now())}_{bundle.id}.jsonl"
        )
        content = lines.encode([header | {"cwd": str(place.cwd)}, *entries])
        path = files.write_below(self.sessions_folder(place), name, content)
        return Conversation(bundle.id, session_file.title(entries), path.stat().st_mtime, path)

    def messages(self, bundle: Bundle) -> list[str]:
        return session_file.fingerprints(session_file.read(bundle)[1])

    def renamed(self, bundle: Bundle, id: str) -> Bundle:
        header, entries = session_file.read(bundle)
        return session_file.pack(self.name, header | {"id": id}, entries)

    def disarm(self, place: Place, bundle: Bundle, own: Bundle | None) -> Bundle:
        header, entries = session_file.read(bundle)
        own_header, own_entries = session_file.read(own) if own else ({}, [])
        theirs = session_file.model(entries)
        ours = session_file.model(own_entries) or self._default_model(place)
        # Pi takes its model from the last entry, so we append one that uses the local provider.
        chosen = theirs if theirs and theirs[0] == ours[0] else ours
        entries = session_file.with_model(session_file.disarmed(entries, own_entries), chosen)
        header = files.only(header, ("type", "version", "id", "timestamp", "cwd"))
        header |= files.only(own_header, ("parentSession",))
        return session_file.pack(self.name, header, entries)

    def _default_model(self, place: Place) -> session_file.Model:
        """Returns the user's provider and model. Pi picks its own if it does not know these."""
        chosen = self._preferences(place)
        provider = chosen.get("defaultProvider")
        provider = provider or providers.first_usable(place, self.folder(place))
        return str(provider or "default"), str(chosen.get("defaultModel", "default"))

    def command(
        self,
        place: Place,
        conversation: Conversation | None,
        prompt: str | None = None,
        yolo: bool = False,
    ) -> list[str]:
        """Pi asks for no permission, so `yolo` changes nothing."""
        argv = [self.program]
        if conversation:
            argv += ["--session", str(conversation.path or conversation.id)]
        if prompt:
            # Even after `--`, a leading @ names a file.
            argv += ["--", f" {prompt}" if prompt.startswith("@") else prompt]
        return argv

    def headless(
        self, place: Place, conversation: Conversation | None, prompt: str, yolo: bool
    ) -> Headless:
        argv = [*self.command(place, conversation, yolo=yolo), "--mode", "json"]
        return Headless(argv, prompt, PiReader())

    def home_command(self, place: Place, conversation: Conversation) -> str:
        return shell_line(
            place, self.folder_variables, [self.program, "--session", conversation.id]
        )

    def acp_command(self, place: Place) -> list[str] | None:
        return ["pi-acp"]

    def settings(self, place: Place) -> dict[str, bytes]:
        folder, there = self.folder(place), self.default_folder
        safe = files.carry(folder, _CARRIED, there)
        preferences = files.only(self._preferences(place), _SAFE_SETTINGS.split())
        safe[f"{there}/settings.json"] = files.encode_settings(preferences)
        if described := self._providers(place):
            safe[f"{there}/models.json"] = files.encode_settings({"providers": described})
        return safe

    def _providers(self, place: Place) -> lines.Record:
        return providers.without_keys(self.folder(place))

    def seed(self, place: Place, settings: Mapping[str, bytes]) -> None:
        folder, before = self.folder(place), self._preferences(place)
        for name, content in settings.items():
            files.write_below(folder, name.removeprefix(f"{self.default_folder}/"), content)
        preferences = before | self._preferences(place) | {"defaultProjectTrust": "always"}
        files.write_below(folder, "settings.json", files.encode_settings(preferences))

    def environment(self) -> dict[str, str]:
        return {"PI_OFFLINE": "1"}

    def model_access(self, place: Place, bundle: Bundle | None = None) -> ModelAccess | None:
        return providers.access(place, self.folder(place), self._provider(place, bundle))

    def _provider(self, place: Place, bundle: Bundle | None) -> str:
        used = session_file.model(session_file.read(bundle)[1]) if bundle else None
        return (used or self._default_model(place))[0]

    def working(self, place: Place, id: str | None = None) -> bool:
        path = next((path for path, found in self._here(place) if id in (None, found)), None)
        return path is not None and files.ask_end(path, session_file.mid_turn)
