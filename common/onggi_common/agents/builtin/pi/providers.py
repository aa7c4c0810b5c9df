"""Pi's model providers: where each is, where the user's key is, and `models.json` without keys."""

import re
from pathlib import Path
from typing import Any

from onggi_common.agents.files import only, read_settings, table
from onggi_common.agents.interface import ModelAccess, Place
from onggi_common.agents.keys import key_variable, plain_url

_BUILT_IN = {
    "anthropic": ("https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    "openai": ("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "google": ("https://generativelanguage.googleapis.com/v1beta", "GEMINI_API_KEY"),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "deepseek": ("https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    "mistral": ("https://api.mistral.ai", "MISTRAL_API_KEY"),
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "cerebras": ("https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"),
    "xai": ("https://api.x.ai/v1", "XAI_API_KEY"),
    "fireworks": ("https://api.fireworks.ai/inference", "FIREWORKS_API_KEY"),
    "together": ("https://api.together.ai/v1", "TOGETHER_API_KEY"),
    "huggingface": ("https://router.huggingface.co/v1", "HF_TOKEN"),
    "moonshotai": ("https://api.moonshot.ai/v1", "MOONSHOT_API_KEY"),
}
_REFERENCE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})", re.ASCII)
_PROVIDER = ("name", "api", "baseUrl", "authHeader", "compat")
_MODEL = (*_PROVIDER, "id", "reasoning", "thinkingLevelMap", "input", "cost")
_LIMITS = ("contextWindow", "maxTokens")


def _described(folder: Path) -> dict[str, dict[str, Any]]:
    providers = table(read_settings(folder / "models.json").get("providers"))
    return {name: table(provider) for name, provider in providers.items()}


def _variable(name: str, provider: dict[str, Any]) -> str:
    if name in _BUILT_IN:
        return _BUILT_IN[name][1]
    found = _REFERENCE.fullmatch(str(provider.get("apiKey")))
    return (found[1] or found[2]) if found else key_variable(name)


def _safe(document: object, names: tuple[str, ...]) -> dict[str, Any]:
    kept = only(document, names)
    return kept | {"baseUrl": plain_url(kept["baseUrl"])} if "baseUrl" in kept else kept


def without_keys(folder: Path) -> dict[str, Any]:
    """The providers of `models.json`, with no headers, each taking its key from a variable."""
    safe = {}
    for name, provider in _described(folder).items():
        kept = safe[name] = _safe(provider, _PROVIDER)
        kept["apiKey"] = f"${_variable(name, provider)}"
        if isinstance(models := provider.get("models"), list):
            kept["models"] = [_safe(model, _MODEL + _LIMITS) for model in models]
        if changes := table(provider.get("modelOverrides")):
            kept["modelOverrides"] = {id: _safe(changes[id], _MODEL + _LIMITS) for id in changes}
    return safe


def first_usable(place: Place, folder: Path) -> str | None:
    """Picks a provider for a user who has chosen none."""
    exported = (name for name, (_, variable) in _BUILT_IN.items() if place.env.get(variable))
    return next(iter([*read_settings(folder / "auth.json"), *exported, *_described(folder)]), None)


def access(place: Place, folder: Path, name: str) -> ModelAccess | None:
    provider = _described(folder).get(name, {})
    login = table(read_settings(folder / "auth.json").get(name))
    if not (url := plain_url(provider.get("baseUrl") or _BUILT_IN.get(name, ("",))[0])):
        return None
    variable = _variable(name, provider)
    for value, source in (
        (login.get("key"), str(folder / "auth.json")),
        (provider.get("apiKey"), str(folder / "models.json")),
        (f"${variable}", f"${variable}"),
    ):
        if key := _resolved(value, place):
            named = _REFERENCE.fullmatch(str(value))
            return ModelAccess(url, variable, key, named[0] if named else source)
    advice = f"Set {variable} to an API key for {name}, and teleport again."
    if login.get("type") == "oauth":
        advice = f"The login to a subscription stays on this machine. {advice}"
    return ModelAccess(url, variable, advice=advice, subscription=login.get("type") == "oauth")


def _resolved(value: object, place: Place) -> str | None:
    """Expands the variables in a key. Returns None for a `!command`, which Onggi never runs."""
    if not isinstance(value, str) or value.startswith("!"):
        return None
    if not all(place.env.get(bare or braced) for bare, braced in _REFERENCE.findall(value)):
        return None
    return _REFERENCE.sub(lambda found: place.env[found[1] or found[2]], value)
