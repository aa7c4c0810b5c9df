"""Builds command lines for the system's ssh that reach one workspace and nothing else.

The user's config, keys, known hosts and agent play no part. Paths and the token travel in the
environment, so the options are constant and nothing in them needs escaping from ssh or rsync.
"""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from onggi.connection.access import Access
from onggi.errors import OnggiError
from onggi_common.home.paths import CONTROLLER_SOCKET, state_directory
from onggi_common.sandbox import GUEST_VARIABLE

# -P keeps a `websockets.py` in the user's directory from being imported. -I would do that too, but
# it would also hide the packages that `pip install --user` installed.
_TUNNEL = 'ProxyCommand="$ONGGI_PYTHON" -EP -m onggi.connection.tunnel'
_SOCKET_TUNNEL = 'ProxyCommand="$ONGGI_PYTHON" -IS "$ONGGI_TUNNEL_SCRIPT"'
_OPTIONS = (
    "BatchMode=yes",
    "PreferredAuthentications=none",
    "IdentityFile=/dev/null",
    "IdentityAgent=none",
    "ForwardAgent=no",
    "ForwardX11=no",
    # The tunnel has already authenticated the server, so there is no host key to check.
    "StrictHostKeyChecking=no",
    "UserKnownHostsFile=/dev/null",
    "GlobalKnownHostsFile=/dev/null",
    "Ciphers=aes128-gcm@openssh.com",
    "KexAlgorithms=curve25519-sha256",
    "ServerAliveInterval=15",
    "EscapeChar=none",
    f"SendEnv={GUEST_VARIABLE}",
    "LogLevel=FATAL",  # The tunnel explains failures itself.
)
_SSH = ("ssh", "-F", "/dev/null", *(word for option in _OPTIONS for word in ("-o", option)))


def quote(word: str) -> str:
    """Quotes one word for the remote shell.

    An SSH command must be UTF-8, so any other byte is written as a call of printf.
    """
    text = os.fsencode(word).decode(errors="surrogateescape")
    return re.sub(
        "[\udc80-\udcff]",
        lambda byte: f"'\"$(printf '\\{ord(byte[0]) - 0xDC00:o}')\"'",
        shlex.quote(text),
    )


def exec_script(argv: Sequence[str]) -> str:
    return f"exec -- {' '.join(map(quote, argv))}"


class Ssh:
    host = "sandbox@workspace"

    def __init__(self, access: Access, transfer: bool = False) -> None:
        route = "/ssh?transfer=true" if transfer else "/ssh"
        self.env = {name: value for name, value in os.environ.items() if name != "SSH_AUTH_SOCK"}
        # ssh needs these two to run the ProxyCommand.
        self.env |= {"ONGGI_PYTHON": sys.executable, "SHELL": "/bin/sh"}
        self.env[GUEST_VARIABLE] = access.guest.encode().hex()
        # On this machine, compressing or comparing costs more than sending everything does.
        self.is_local = access.unix_socket == state_directory() / CONTROLLER_SOCKET
        unix_socket = access.unix_socket and str(access.unix_socket.absolute())
        if unix_socket and access.url.startswith("http:"):
            self._ssh = (*_SSH, "-o", _SOCKET_TUNNEL)
            self.env |= {
                "ONGGI_TUNNEL_SCRIPT": str(Path(__file__).with_name("socket_tunnel.py")),
                "ONGGI_TUNNEL_SOCKET": unix_socket,
                "ONGGI_TUNNEL_TARGET": urlsplit(access.url).path + route,
                "ONGGI_TUNNEL_TOKEN": access.token,
            }
        else:
            self._ssh = (*_SSH, "-o", _TUNNEL)
            url = access.socket_url(route)
            tunnel = {"url": url, "token": access.token, "unix_socket": unix_socket}
            self.env["ONGGI_TUNNEL"] = json.dumps(tunnel)

    def __enter__(self) -> Self:
        if not shutil.which("ssh"):
            raise OnggiError("ssh is not installed. Install the OpenSSH client and try again.")
        return self

    def __exit__(self, *exception: object) -> None:
        """Each command makes and closes its own connection."""

    def command(
        self, argv: Sequence[str], *, cwd: str | None = None, tty: bool = False
    ) -> list[str]:
        """Gives the command line that runs `argv` in the workspace, and fails if `cwd` is gone."""
        script = exec_script(argv)
        return self.script(script if cwd is None else f"cd -- {quote(cwd)} && {script}", tty=tty)

    def script(self, script: str, *, tty: bool = False) -> list[str]:
        """Gives the command line that runs `script` in the workspace's shell, in its home."""
        return [*self._ssh, "-tt" if tty else "-T", self.host, script]

    def forwarding(self, sockets: Mapping[str, int]) -> list[str]:
        """Gives the command line that forwards the named Unix sockets to the workspace's ports.

        The command's input and output are an SFTP session.
        """
        forwards = [f"-L./{name}:localhost:{port}" for name, port in sockets.items()]
        return [*self._ssh, "-oStreamLocalBindUnlink=yes", *forwards, "-s", self.host, "sftp"]

    def rsync_shell(self) -> str:
        return shlex.join(self._ssh)
