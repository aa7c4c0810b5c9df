"""What a user writes under `[agents.NAME]` in config.toml. The CLI and the worker check it."""

import re
from dataclasses import dataclass, field, fields

_WORDS = ("command", "resume", "prompt", "yolo", "headless", "secret_files")


@dataclass(frozen=True)
class Description:
    command: list[str]
    conversations: str
    resume: list[str]
    prompt: list[str] = field(default_factory=list)
    yolo: list[str] = field(default_factory=list)
    headless: list[str] = field(default_factory=list)
    secret_files: list[str] = field(default_factory=list)
    cwd_field: str = ""
    id_field: str = ""
    package: str = ""
    model_url: str = ""
    key_variable: str = ""


def checked(name: str, section: object) -> Description:
    """Returns the section as a Description, or raises ValueError."""
    where = f"[agents.{name}]"
    if not re.fullmatch(r"[a-z][a-z0-9-]{0,31}", name):
        raise ValueError(f"the agent's name {name!r} must be up to 32 small letters, digits and -")
    if not isinstance(section, dict):
        raise ValueError(f"{where} must be a section")
    names = [each.name for each in fields(Description)]
    for key, value in section.items():
        if key not in names:
            raise ValueError(f"{where} has `{key}`, but takes only {', '.join(names)}")
        words = isinstance(value, list) and all(isinstance(word, str) for word in value)
        if not (words if key in _WORDS else isinstance(value, str)):
            kind = "a list of strings" if key in _WORDS else "a string"
            raise ValueError(f"`{key}` in {where} must be {kind}")
    for key in ("command", "conversations", "resume"):
        if not section.get(key):
            raise ValueError(f"{where} needs `{key}`")
    described = Description(**section)
    if fault := _fault(described):
        raise ValueError(f"in {where}, {fault}")
    return described


def _fault(described: Description) -> str | None:
    folder, _, file = described.conversations.rpartition("/")
    if not (
        folder.startswith("~/")
        and ".." not in folder.split("/")
        and "{id}" not in folder
        and file.count("{id}") == 1
        and file.endswith(".jsonl")
    ):
        return '`conversations` must be like "~/.agent/sessions/{id}.jsonl"'
    if "{cwd}" not in described.conversations and not described.cwd_field:
        return "`conversations` needs {cwd}, or else give `cwd_field`"
    if described.prompt and "{prompt}" not in " ".join(described.prompt):
        return "`prompt` needs {prompt}"
    if bool(described.model_url) != bool(described.key_variable):
        return "`model_url` and `key_variable` go together"
    if described.model_url and not re.match(r"https?://[^/]", described.model_url):
        return "`model_url` must begin with https:// or http://"
    return None
