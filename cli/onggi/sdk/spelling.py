"""The CLI and the SDK share their checks. Here a refusal's flags become the SDK's arguments."""

import re

_ARGUMENTS = {
    "--agent": "agent=",
    "--allow-dirty": "allow_dirty=True",
    "--branch": "branch=",
    "--force": "force=True",
    "--git-repo": "git_repo=",
    "--git-token-env": "git_token_env=",
    "--include": "include=",
    "--max-turns": "max_turns=",
    "--model-key-env": "model_key_env=",
    "--no-model-key": "needs_model_key=False",
    "--rm": "remove=True",
    "--secret": "secrets=",
    "--skip-session": "conversation=False",
    "--template": "template=",
    "--timeout": "timeout=",
    "--until": "until=",
    "--workspace": "into=",
    "after --": "with command=",
}
# A quoted command keeps its own flags.
_FLAG = re.compile(r"`[a-z][^`]*`|after --(?![\w-])|(?<![\w/-])--[a-z-]+")


def for_programs(message: str) -> str:
    return _FLAG.sub(lambda found: _ARGUMENTS.get(found[0], found[0]), message)
