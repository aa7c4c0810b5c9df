"""OpenCode's settings: those that go to a sandbox, and where each provider's key is."""

import re
from pathlib import Path
from typing import Any

from onggi_common.agents import files
from onggi_common.agents.interface import AgentError, ModelAccess, Place
from onggi_common.agents.keys import checked_url

NAMES = ("opencode.json", "opencode.jsonc")
_FOLDER = ".config/opencode"
_SAFE = ("model", "small_model", "theme", "keybinds")
_SAFE_OF_MODEL = ("id", "name", "limit", "reasoning", "tool_call", "attachment", "modalities")
_KNOWN = {
    "anthropic": ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    "google": ("https://generativelanguage.googleapis.com/v1beta", "GOOGLE_GENERATIVE_AI_API_KEY"),
    "openai": ("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "opencode": ("https://opencode.ai/zen/v1", "OPENCODE_API_KEY"),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
}


def data_folder(place: Place) -> Path:
    return place.folder("XDG_DATA_HOME", ".local/share") / "opencode"


def folder(place: Place) -> Path:
    return place.folder("XDG_CONFIG_HOME", ".config") / "opencode"


def _config(place: Place) -> dict[str, Any]:
    plain, commented = (folder(place) / name for name in NAMES)
    return files.read_settings(plain) | files.read_settings(commented)


def default_model(place: Place) -> str:
    """Returns the configured model as `provider/model`, or ""."""
    return str(_config(place).get("model", ""))


def _variable(name: str) -> str:
    made_up = re.sub(r"[^A-Z0-9]", "_", name.upper())
    return _KNOWN[name][1] if name in _KNOWN else f"OPENCODE_{made_up}_API_KEY"


def portable(place: Place) -> dict[str, bytes]:
    config, providers = _config(place), {}
    for name, provider in files.table(config.get("provider")).items():
        options = {"apiKey": f"{{env:{_variable(name)}}}"}
        if url := files.table(files.table(provider).get("options")).get("baseURL"):
            try:
                options["baseURL"] = checked_url(url, "opencode.json")
            except AgentError:
                continue  # `model_access` reports the error if this provider is in use.
        models = files.table(files.table(provider).get("models"))
        providers[name] = files.only(provider, ["npm", "name"]) | {
            "options": options,
            "models": {id: files.only(model, _SAFE_OF_MODEL) for id, model in models.items()},
        }
    # OpenCode allows nearly everything by default, so the user's permissions are sent too.
    safe = files.only(config, [*_SAFE, "permission"]) | {"provider": providers}
    carried = files.carry(folder(place), ["AGENTS.md", "themes/*.json"], _FOLDER)
    return carried | {f"{_FOLDER}/opencode.json": files.encode_settings(safe)}


def model_access(place: Place, name: str) -> ModelAccess | None:
    provider = files.table(files.table(_config(place).get("provider")).get(name))
    options, variable = files.table(provider.get("options")), _variable(name)
    if not (url := options.get("baseURL") or _KNOWN.get(name, [None])[0]):
        return None
    url, logins = checked_url(url, "opencode.json"), data_folder(place) / "auth.json"
    login = files.table(files.read_settings(logins).get(name))
    found = [
        _configured_key(place, str(options.get("apiKey", ""))),
        (login.get("key") if login.get("type") == "api" else None, str(logins)),
        (place.env.get(variable), f"${variable}"),
    ]
    for key, source in found:
        if key and isinstance(key, str):
            return ModelAccess(url, variable, key, source)
    subscription = login.get("type") == "oauth"
    advice = "Your login stays on this machine. " * subscription + f"Set {variable} to an API key."
    return ModelAccess(url, variable, advice=advice, subscription=subscription)


def _configured_key(place: Place, text: str) -> tuple[str | None, str]:
    if named := re.fullmatch(r"\{env:(.+)\}", text):
        return place.env.get(named[1]), f"${named[1]}"
    if named := re.fullmatch(r"\{file:(~/)?(.+)\}", text):
        path = (place.home if named[1] else folder(place)) / named[2]
        return path.read_text().strip() if path.is_file() else None, str(path)
    return text, f"the settings in {folder(place)}"
