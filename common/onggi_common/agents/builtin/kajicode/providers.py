"""KajiCode's `config.json`: its active provider, and the settings that may go to a sandbox."""

from pathlib import Path
from typing import Any

from onggi_common.agents.files import only, read_settings, table
from onggi_common.agents.interface import ModelAccess, Place
from onggi_common.agents.keys import access_by_variable, key_variable, plain_url

_KINDS = {
    "openai": ("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "anthropic": ("https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    "google": ("https://generativelanguage.googleapis.com", "GEMINI_API_KEY"),
}
_SAFE = """
    name provider provider_kind catalogID apiFormat authHeader authScheme model parseThinkTags
    streamIdleTimeoutSeconds
"""


def folder(place: Place) -> Path:
    return place.folder("XDG_CONFIG_HOME", ".config") / "kajicode"


def _config(place: Place) -> dict[str, Any]:
    return read_settings(folder(place) / "config.json")


def _active(place: Place) -> dict[str, Any]:
    config, env = _config(place), place.env
    listed = config.get("providers")
    if isinstance(listed, list) and listed:
        chosen = (
            each for each in listed if table(each).get("name") == config.get("activeProvider")
        )
        return table(next(chosen, listed[0]))
    if not env.get("OPENAI_API_KEY"):
        return {}
    return {
        "name": "openai",
        "provider_kind": "openai-compatible" if env.get("OPENAI_BASE_URL") else "openai",
        "baseURL": env.get("OPENAI_BASE_URL"),
        "model": env.get("OPENAI_MODEL", ""),
    }


def _url_and_variable(profile: dict[str, Any]) -> tuple[str, str]:
    kind = str(profile.get("provider_kind") or profile.get("provider"))
    url, variable = _KINDS.get(kind, ("", key_variable(str(profile.get("name")))))
    return plain_url(profile.get("baseURL") or url), str(profile.get("apiKeyEnv") or variable)


def without_keys(place: Place) -> dict[str, Any]:
    config = _config(place)
    safe = only(config, ("maxTurns", "keybindings"))
    safe["preferences"] = only(config.get("preferences"), ("theme", "favoriteModels", "recaps"))
    if profile := _active(place):
        url, variable = _url_and_variable(profile)
        kept = only(profile, _SAFE.split()) | {"baseURL": url, "apiKeyEnv": variable}
        safe |= {"activeProvider": profile.get("name"), "providers": [kept]}
    return safe


def access(place: Place) -> ModelAccess | None:
    """Finds the active provider's key. We do not read KajiCode's encrypted store."""
    profile = _active(place)
    url, variable = _url_and_variable(profile)
    if not url:
        return None
    if key := profile.get("apiKey"):
        return ModelAccess(url, variable, str(key), str(folder(place) / "config.json"))
    return access_by_variable(place, url, variable)
