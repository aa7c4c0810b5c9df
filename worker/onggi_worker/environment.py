"""The environment of the user's programs: sessions, SSH commands and clones."""

import os

# The runtime starts the worker with these. Anything else is for the worker's interpreter alone.
_INHERITED = ("HOME", "KIMCHI_SANDBOX", "LANG", "LOGNAME", "PATH", "SHELL", "USER")


def user_environment() -> dict[str, str]:
    return {name: os.environ[name] for name in _INHERITED if name in os.environ}
