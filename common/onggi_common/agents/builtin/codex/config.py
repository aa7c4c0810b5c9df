"""Codex's config.toml: the settings that go to a sandbox, its key, and its trust question."""

import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onggi_common.agents import files
from onggi_common.agents.interface import AgentError, ModelAccess, Place
from onggi_common.agents.keys import checked_url

# Codex's built-in provider asks for a login even if a key is set, so we define this one instead.
STAND_IN = "openai-by-key"
# Codex's own sandbox cannot start inside ours, so we turn it off. Ours confines its commands.
FENCED = "danger-full-access"
_CONFIG, _API_KEY = ".codex/config.toml", "OPENAI_API_KEY"
_SAFE = (
    *("model", "review_model", "model_reasoning_effort", "model_reasoning_summary"),
    *("model_verbosity", "model_context_window", "personality"),
    *("approval_policy", "approvals_reviewer"),
)


def folder(place: Place) -> Path:
    return place.folder("CODEX_HOME", ".codex")


def _config(place: Place) -> dict[str, Any]:
    path = folder(place) / "config.toml"
    try:
        return tomllib.loads(path.read_text("utf-8-sig")) if path.is_file() else {}
    except (ValueError, RecursionError) as error:
        raise AgentError(f"{path} is not TOML ({error}). Correct it, and try again.") from None


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")


def _encode(config: dict[str, Any]) -> bytes:
    return "".join(f"{_toml(key)} = {_toml(value)}\n" for key, value in config.items()).encode()


def default_provider(place: Place) -> str:
    return str(_config(place).get("model_provider", "openai"))


def has_stand_in(place: Place) -> bool:
    return STAND_IN in files.table(_config(place).get("model_providers"))


def _providers(place: Place) -> dict[str, dict[str, Any]]:
    config = _config(place)
    url = config.get("openai_base_url") or place.env.get("OPENAI_BASE_URL")
    openai = {"name": "OpenAI", "base_url": url or "https://api.openai.com/v1"}
    described = {k: files.table(v) for k, v in files.table(config.get("model_providers")).items()}
    return described | {"openai": openai | {"requires_openai_auth": True}}


def _variable(provider: dict[str, Any]) -> str:
    name = str(provider.get("env_key"))
    return name if re.fullmatch(r"[A-Z_][A-Z0-9_]*", name) else _API_KEY


def portable(place: Place) -> dict[str, bytes]:
    config, default = _config(place), default_provider(place)
    providers = {}
    for name, provider in _providers(place).items():
        try:
            url = checked_url(provider.get("base_url"), "Codex's config.toml")
        except AgentError:
            continue  # `model_access` reports the error if this provider is in use.
        safe = files.only(provider, ["name", "wire_api"]) | {"base_url": url}
        if provider.keys() & {"env_key", "experimental_bearer_token", "requires_openai_auth"}:
            safe["env_key"] = _variable(provider)
        providers[STAND_IN if name == "openai" else name] = safe
    safe = files.only(config, _SAFE) | {
        "model_provider": STAND_IN if default == "openai" else default,
        "model_providers": providers,
        "notice": files.only(config.get("notice"), ["model_migrations"]),
    }
    carried = files.carry(folder(place), ["AGENTS.md", "prompts/*.md"], ".codex")
    return carried | {_CONFIG: _encode(safe)}


def with_trust(place: Place, settings: Mapping[str, bytes]) -> dict[str, bytes]:
    config = _config(place) | tomllib.loads(settings.get(_CONFIG, b"").decode())
    projects = files.table(config.get("projects")) | {str(place.cwd): {"trust_level": "trusted"}}
    config |= {"projects": projects, "check_for_update_on_startup": False, "sandbox_mode": FENCED}
    # Its background server would outlive the session, and go on working unseen.
    config["features"] = files.table(config.get("features")) | {"daemon_auto_start": False}
    return {**settings, _CONFIG: _encode(config)}


def model_access(place: Place, name: str) -> ModelAccess | None:
    if not (provider := _providers(place).get(name, {})).get("base_url"):
        return None
    url, variable = checked_url(provider["base_url"], "Codex's config.toml"), _variable(provider)
    found: dict[str, object] = {}
    login: dict[str, Any] = {}
    if "env_key" in provider:
        found[f"${variable}"] = place.env.get(variable)
    found[str(folder(place) / "config.toml")] = provider.get("experimental_bearer_token")
    if provider.get("requires_openai_auth"):
        login = files.read_settings(folder(place) / "auth.json")
        found[str(folder(place) / "auth.json")] = login.get(_API_KEY)
        found |= {f"${each}": place.env.get(each) for each in ("CODEX_API_KEY", _API_KEY)}
    for source, key in found.items():
        if key and isinstance(key, str):
            return ModelAccess(url, variable, key, source)
    if login.get("tokens"):
        advice = f"Your ChatGPT login stays on this machine. Set {variable} to an API key."
        return ModelAccess(url, variable, advice=advice, subscription=True)
    return ModelAccess(url, variable, advice=f"Set {variable} to an API key.")
