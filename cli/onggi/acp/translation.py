"""Decides what crosses between the editor and the sandbox, and in what form. It does no I/O.

Towards the agent, each request is built anew from the fields listed here, so MCP servers, their
credentials and whatever a later protocol adds stay behind. Towards the editor, every field that
holds a path is mapped into the project or dropped.
"""

from importlib.metadata import version
from typing import Any

from onggi.acp.messages import INVALID_PARAMS, NO_SUCH_METHOD, Json, RpcError
from onggi.acp.paths import Paths

CANCELLED = {"outcome": {"outcome": "cancelled"}}

# The fields that each method needs, and the ones that it may also carry.
_REQUESTS: dict[str, tuple[dict[str, Any], tuple[str, ...]]] = {
    "session/new": ({"cwd": str}, ("configOptions",)),
    "session/load": ({"sessionId": str, "cwd": str}, ("configOptions",)),
    "session/prompt": ({"sessionId": str, "prompt": list}, ()),
    "session/set_mode": ({"sessionId": str, "modeId": str}, ()),
    "session/set_model": ({"sessionId": str, "modelId": str}, ()),
    "session/set_config_option": (
        {"sessionId": str, "configId": str, "value": str | bool},
        ("type",),
    ),
}
# These hold a tool's own arguments and output, which editors only display.
_OPAQUE = ("rawInput", "rawOutput")
_HARMLESS_TOOLS = ("read", "search", "think", "fetch", "switch_mode")


def initialize_result() -> Json:
    """This is sent before any workspace exists, since only `session/new` names the project."""
    prompts = {"image": True, "audio": False, "embeddedContext": True}
    return {
        "protocolVersion": 1,
        "agentCapabilities": {"loadSession": True, "promptCapabilities": prompts},
        "authMethods": [],
        "agentInfo": _identity(),
    }


def initialize_params() -> Json:
    nothing = {"fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False}
    return {"protocolVersion": 1, "clientCapabilities": nothing, "clientInfo": _identity()}


def allowed(method: str, params: object) -> Json:
    """Gives the fields of an editor's request that may be passed to the agent."""
    if method not in _REQUESTS:
        raise RpcError(NO_SUCH_METHOD, f"{method} is not passed to an agent in a sandbox")
    needed, optional = _REQUESTS[method]
    given = params if isinstance(params, dict) else {}
    for name, kind in needed.items():
        if not isinstance(given.get(name), kind):
            raise RpcError(INVALID_PARAMS, f"{method} lacks a valid `{name}`")
    return {name: given[name] for name in (*needed, *optional) if name in given}


def inward(params: Json, paths: Paths, capabilities: Json) -> Json:
    """Maps the fields that `allowed` gave into the sandbox. `capabilities` are the agent's."""
    if "cwd" in params:
        if not (cwd := paths.inward(params["cwd"])):
            raise RpcError(
                INVALID_PARAMS,
                f"{params['cwd']} is outside {paths.root}; start another `onggi acp` for it",
            )
        return params | {"cwd": cwd, "mcpServers": []}
    if "prompt" in params:
        takes = capabilities.get("promptCapabilities")
        takes = takes if isinstance(takes, dict) else {}
        return params | {"prompt": [_block(each, paths, takes) for each in params["prompt"]]}
    return params


def outward(value: Any, paths: Paths) -> Any:
    """Gives any part of an agent's message as the editor should see it."""
    match value:
        case list():
            return [each for item in value if (each := outward(item, paths)) is not None]
        case {"type": "terminal"} | {"terminalId": _}:
            return None  # The editor would take the id for one of its own terminals.
        case {"type": "diff", "path": str(path)} if not paths.outward(path):
            return {"type": "content", "content": text(f"Edit of {path}, in the sandbox only")}
        case dict():
            return _fields_outward(value, paths)
    return value


def approval(request: Json) -> Json:
    """Chooses the narrowest approval that a permission request offers."""
    options = request.get("options")
    for kind in ("allow_once", "allow_always"):
        for option in options if isinstance(options, list) else ():
            if isinstance(option, dict) and option.get("kind") == kind:
                return {"outcome": {"outcome": "selected", "optionId": option.get("optionId")}}
    return CANCELLED


def text(words: str) -> Json:
    return {"type": "text", "text": words}


def message_chunk(words: str) -> Json:
    return {"sessionUpdate": "agent_message_chunk", "content": text(words)}


def message_text(update: Json) -> str | None:
    match update:
        case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(words)}}:
            return words
    return None


def may_change_files(update: Json) -> bool:
    return update.get("sessionUpdate") == "tool_call" and update.get("kind") not in _HARMLESS_TOOLS


def not_yet_shown(shown: str, replay: list[Json]) -> str | None:
    """Gives the rest of a replay's last answer, or None if it does not begin with `shown`."""
    words: list[str] = []
    for update in reversed(replay):
        if update.get("sessionUpdate") == "user_message_chunk":
            whole = "".join(reversed(words))
            return whole.removeprefix(shown) if whole.startswith(shown) else None
        words.append(message_text(update) or "")
    return None


def _identity() -> Json:
    return {"name": "onggi", "title": "Onggi", "version": version("onggi")}


def _block(block: object, paths: Paths, takes: Json) -> Json:
    match block:
        case {"type": "text", "text": str(words)}:
            return text(words)
        case {"type": "resource_link", "uri": str(uri)} if isinstance(block, dict):
            if there := paths.uri_inward(uri):
                return _without(block, "_meta") | {"uri": there}
            return text(f"[{block.get('name')} is outside the project, and not in this sandbox]")
        case {"type": "resource", "resource": {"uri": str(uri)} as resource}:
            uri = paths.uri_inward(uri) or uri
            if takes.get("embeddedContext"):
                return {"type": "resource", "resource": _without(resource, "_meta") | {"uri": uri}}
            if "text" in resource:
                return text(f"{uri}:\n{resource['text']}")
            raise RpcError(INVALID_PARAMS, "this agent takes no binary attachments; remove it")
        case {"type": "image" | "audio" as kind} if isinstance(block, dict):
            if takes.get(kind):
                return _without(block, "_meta", "uri")
            raise RpcError(INVALID_PARAMS, f"this agent takes no {kind}; remove it")
    raise RpcError(INVALID_PARAMS, "the prompt holds a block of no known kind")


def _fields_outward(fields: Json, paths: Paths) -> Json | None:
    # Editors act on `_meta` in ways of their own, such as by opening a terminal.
    shown = _without(fields, "_meta", "additionalDirectories")
    for name, value in list(shown.items()):
        if name in ("path", "cwd") and value is not None:
            shown[name] = paths.outward(value) if isinstance(value, str) else None
            if not shown[name] and name == "path" and "planId" not in fields:
                return None
        elif name == "uri" and value is not None:
            shown[name] = paths.uri_outward(str(value))
        elif name not in _OPAQUE:
            shown[name] = outward(value, paths)
    return shown


def _without(fields: Any, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}
