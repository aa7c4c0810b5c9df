"""The user's settings: `config.toml` in the config directory, with a section for each subject."""

import string
import tomllib
from dataclasses import dataclass, field, fields
from typing import Any

from onggi.errors import UsageError
from onggi_common.home.paths import config_directory

_MAX_BYTES = 2**16
# Ctrl+C must reach the program, and a terminal sends Backspace, Tab and Enter as the other four.
_BINDABLE = {
    f"ctrl+{'space' if key == ' ' else key}": key
    for key in {*string.ascii_lowercase, " ", "\\", "]"} - set("chijm")
}


@dataclass(frozen=True)
class Keys:
    """Each key is given as the character that is typed while Ctrl is held."""

    prefix: str = "b"
    leave: str = "d"


@dataclass(frozen=True)
class Config:
    keys: Keys = field(default_factory=Keys)
    # Each description stays plain data, since it travels to the sandbox.
    agents: dict[str, dict[str, Any]] = field(default_factory=dict)


def key_label(key: str) -> str:
    return f"Ctrl+{'Space' if key == ' ' else key.upper()}"


def load_config() -> Config:
    path = config_directory() / "config.toml"
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except FileNotFoundError:
        return Config()
    try:
        return _parse(content)
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8; save it in that encoding") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply; correct or remove it") from None
    except ValueError as error:
        # Text copied from a web page often has no-break spaces, which look like plain ones.
        unseen = isinstance(error, tomllib.TOMLDecodeError) and "\xa0".encode() in content
        fix = "replace its no-break spaces with plain ones" if unseen else "correct or remove it"
        raise UsageError(f"{path}: {error}; {fix}") from None


def _parse(content: bytes) -> Config:
    if len(content) > _MAX_BYTES:
        raise ValueError("the file is over 64 KiB")
    sections = _known(tomllib.loads(content.decode("utf-8-sig")), Config, "the file")
    return Config(keys=_keys(sections.get("keys", {})), agents=_agents(sections.get("agents", {})))


def _known(table: object, shape: type, where: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise ValueError(f"{where} must be a section")
    names = [each.name for each in fields(shape)]
    for name in table:
        if name not in names:
            raise ValueError(f"{where} has `{name}`, but takes only {' and '.join(names)}")
    return table


def _keys(table: object) -> Keys:
    chosen = {}
    for name, value in _known(table, Keys, "[keys]").items():
        if not (key := _BINDABLE.get(str(value).lower())):
            raise ValueError(
                f'keys.{name} is {value!r}, but must be like "ctrl+a": '
                "ctrl with space, ], \\ or a letter other than c, h, i, j and m"
            )
        chosen[name] = key
    keys = Keys(**chosen)
    if keys.prefix == keys.leave:
        raise ValueError(f"keys.prefix and keys.leave are both {key_label(keys.leave)}")
    return keys


def _agents(table: object) -> dict[str, dict[str, Any]]:
    if not isinstance(table, dict):
        raise ValueError("[agents] must be a section")
    for name, section in table.items():
        from onggi_common.agents import description, registry

        if name in registry.BUILT_IN:
            raise ValueError(f"[agents.{name}] takes the name of an agent that Onggi knows")
        description.checked(name, section)
    return table
