"""Claude Code's settings: those that go to a sandbox, its key, and its first-run questions."""

from pathlib import Path
from typing import Any

from onggi_common.agents import files
from onggi_common.agents.interface import ModelAccess, Place
from onggi_common.agents.keys import checked_url

_SAFE = (
    *("model", "effortLevel", "alwaysThinkingEnabled", "language", "outputStyle", "theme"),
    *("editorMode", "attribution", "includeCoAuthoredBy", "spinnerTipsEnabled"),
)
_MODELS = (
    "ANTHROPIC_MODEL",
    *(f"ANTHROPIC_DEFAULT_{size}_MODEL" for size in ("OPUS", "SONNET", "HAIKU")),
)
_URL, _API_KEY, _TOKEN = "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"
_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")


def folder(place: Place) -> Path:
    return place.folder("CLAUDE_CONFIG_DIR", ".claude")


def _state_file(place: Place) -> Path:
    return (folder(place) if place.env.get("CLAUDE_CONFIG_DIR") else place.home) / ".claude.json"


def _chosen(place: Place) -> dict[str, Any]:
    return files.read_settings(folder(place) / "settings.json")


def _variables(place: Place) -> dict[str, Any]:
    return {**place.env, **files.table(_chosen(place).get("env"))}


def portable(place: Place) -> dict[str, bytes]:
    """Returns the safe settings.

    Skills, commands and subagents stay behind, since each can declare hooks or MCP servers.
    """
    chosen, variables = _chosen(place), _variables(place)
    safe = files.only(chosen, _SAFE) | {"env": files.only(variables, _MODELS)}
    safe["permissions"] = files.only(chosen.get("permissions"), ["deny", "ask"])
    if variables.get(_URL):
        safe["env"][_URL] = checked_url(variables[_URL], _URL)
    patterns = ["CLAUDE.md", "keybindings.json", "rules/**/*.md", "output-styles/*.md"]
    carried = files.carry(folder(place), patterns, ".claude")
    return carried | {".claude/settings.json": files.encode_settings(safe)}


def answer_questions(place: Place) -> None:
    """Answers the first-run questions. `place.env` must hold the key's placeholder.

    Claude Code records its approval of a key by the key's last characters.
    """
    path = _state_file(place)
    state = files.read_settings(path)
    projects = files.table(state.get("projects"))
    project = files.table(projects.get(str(place.cwd))) | {"hasTrustDialogAccepted": True}
    state |= {
        "hasCompletedOnboarding": True,
        "hasSeenAutoDefaultNotice": True,
        "hasSeenAutoDefaultNudge": True,
        "projects": projects | {str(place.cwd): project},
    }
    if key := place.env.get(_API_KEY):
        state["customApiKeyResponses"] = {"approved": [key[-20:]], "rejected": []}
    files.write_below(path.parent, path.name, files.encode_settings(state))
    # This only skips the warning that follows --yolo. It turns off no permission question.
    chosen = _chosen(place) | {"skipDangerousModePermissionPrompt": True}
    files.write_below(folder(place), "settings.json", files.encode_settings(chosen))


def model_access(place: Place) -> ModelAccess | None:
    """Finds the key. We never read a subscription's login: its refresh token works only once."""
    variables = _variables(place)
    if any(str(variables.get(name, "")).lower() in ("1", "true") for name in _CLOUDS):
        return None
    url = checked_url(variables.get(_URL) or "https://api.anthropic.com", _URL)
    for name in ("ANTHROPIC_AUTH_TOKEN", _API_KEY, _TOKEN):
        if (key := variables.get(name)) and isinstance(key, str):
            source = f"${name}" if key == place.env.get(name) else folder(place) / "settings.json"
            return ModelAccess(url, name, key, str(source), subscription=name == _TOKEN)
    state = files.read_settings(_state_file(place))
    if (key := state.get("primaryApiKey")) and isinstance(key, str):
        return ModelAccess(url, _API_KEY, key, str(_state_file(place)))
    if "oauthAccount" in state or (folder(place) / ".credentials.json").exists():
        advice = (
            "Your Claude login stays on this machine. Run `claude setup-token` once for a "
            f"long-lived token, and set {_TOKEN} to it."
        )
        return ModelAccess(url, _TOKEN, advice=advice, subscription=True)
    advice = f"Set {_API_KEY}; or, on a subscription, set {_TOKEN} from `claude setup-token`."
    return ModelAccess(url, _API_KEY, advice=advice)
