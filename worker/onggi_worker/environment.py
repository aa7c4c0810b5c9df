"""The environments of a sandbox's programs.

The user's programs get the installed tools, the operator's mirrors and the template's `env`, all
kept on the volume. Ours (clones, transfers, installs) never get `env`, which a repository wrote.
"""

import json
import os

# The runtime starts the worker with these. Anything else is for the worker's interpreter alone.
_INHERITED = ("HOME", "KIMCHI_SANDBOX", "LANG", "LOGNAME", "PATH", "SHELL", "USER")
_OUR_COMMANDS = os.path.join(os.path.dirname(__file__), "tools", "bin")

# Below the home. The first three each hold a JSON object of variables.
TEMPLATE_VARIABLES = ".local/state/onggi/env.v1.json"
MIRROR_VARIABLES = ".local/state/onggi/mirrors.v1.json"
TOOL_VARIABLES = ".local/state/onggi/tools.v1.json"
LAUNCHERS = ".local/state/onggi/bin"


def in_home(path: str) -> str:
    return os.path.join(os.environ["HOME"], path)


def git_settings_path() -> str:
    return "/tmp/.onggi/gitconfig"  # off the volume, which may be full


def plain_environment() -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return inherited | {"GIT_CONFIG_SYSTEM": git_settings_path()}


def install_environment() -> dict[str, str]:
    return _with_tools(_saved(MIRROR_VARIABLES))


def user_environment() -> dict[str, str]:
    return _with_tools(_saved(MIRROR_VARIABLES) | _saved(TEMPLATE_VARIABLES))


def _with_tools(variables: dict[str, str]) -> dict[str, str]:
    plain, tools = plain_environment(), _saved(TOOL_VARIABLES)
    folders = (_OUR_COMMANDS, in_home(LAUNCHERS), tools.get("PATH"), plain.get("PATH"))
    return tools | variables | plain | {"PATH": ":".join(filter(None, folders))}


def are_variables(value: object) -> bool:
    """Whether a program can be started with these."""
    try:
        return isinstance(value, dict) and all(
            name and "=" not in name and b"\0" not in os.fsencode(name + text)
            for name, text in value.items()
        )
    except (TypeError, UnicodeEncodeError):
        return False


def _saved(path: str) -> dict[str, str]:
    # A damaged file must not keep its owner from getting in to mend it.
    try:
        with open(in_home(path), "rb") as file:
            saved = json.load(file)
    except (OSError, ValueError):
        return {}
    return dict(saved) if are_variables(saved) else {}
