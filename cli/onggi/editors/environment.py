"""Saves the shell's variables for an ssh that a desktop program starts without them.

They say where Onggi's files are, how to reach a server, and how to start the embedded controller.
Of a variable that holds a credential, only the name is saved.
"""

import os
import re
from collections.abc import Mapping

from onggi.connection.embedded import daemon_environment

_DIRECTORIES = ("HOME", "ONGGI_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME")
_FILES = ("ONGGI_HOME", "ONGGI_COMPANY_CA", "SSL_CERT_FILE")
_PROXIES = ("ALL_PROXY", "all_proxy")
_LEFT_OUT = re.compile(r"ONGGI_ENDPOINT|DBUS_.*|XDG_(?!.*_HOME).*")
_SECRET_NAME = re.compile(r"AWS_.*|.*_(SECRET|TOKEN|PASSWORD)|.*_API_KEY")
_SECRET_VALUE = re.compile(r"@|password=")


def captured() -> dict[str, str | None]:
    variables = daemon_environment() | {n: os.environ[n] for n in _PROXIES if n in os.environ}
    for name in _FILES:
        if variables.get(name):
            variables[name] = os.path.abspath(os.path.expanduser(variables[name]))
    return {
        name: None if _is_secret(name, value) else value
        for name, value in variables.items()
        if not _LEFT_OUT.fullmatch(name)
    }


def _is_secret(name: str, value: str) -> bool:
    is_path = value.startswith("/") or name == "PATH"
    return bool(_SECRET_NAME.fullmatch(name) or (not is_path and _SECRET_VALUE.search(value)))


def restore(variables: Mapping[str, str | None]) -> list[str]:
    """Sets the saved variables, and gives the names of the credentials that this process lacks."""
    for name in _DIRECTORIES:
        os.environ.pop(name, None)
    for name, value in variables.items():
        if value is not None:
            os.environ.setdefault(name, value)
    return [name for name in variables if name not in os.environ]
