"""The ProxyCommand of an `onggi-<name>` host: `python -m onggi.editors.proxy RECORD ALIAS`.

It exchanges the saved key for a token, so that ssh's config holds neither. It does not import the
command line, so it starts quickly.
"""

import sys
from pathlib import Path

from onggi.connection import embedded, tunnel
from onggi.connection.access import Access
from onggi.editors import environment
from onggi.errors import ApiError, OnggiError
from onggi.state import ssh_config, ssh_hosts
from onggi.state.servers import EMBEDDED
from onggi.text import printable
from onggi.ui import reporter
from onggi.ui.stderr_reporter import StderrReporter


def _access(record: Path, alias: str) -> Access:
    from onggi.editors import host_list

    saved = ssh_hosts.read(record)
    if not (host := next((each for each in saved.hosts if each.alias == alias), None)):
        raise OnggiError(f"there is no host {alias}; run `onggi ssh-config`")
    lacking = environment.restore(saved.variables)
    ssh_config.refuse_leaks(alias)
    if lacking and host.server == EMBEDDED and not embedded.answers():
        raise OnggiError(
            f"the embedded controller is stopped, and needs {', '.join(lacking)} from your shell. "
            "Run `onggi remote-sessions` there first"
        )
    client = host_list.client_for(host.server)
    try:
        key = client.host_key(host.workspace, present=True)
    except ApiError as error:
        if error.status == 404:
            raise OnggiError(f"{alias} is gone; `onggi ssh-config` updates the hosts") from None
        raise
    if key != host.key:
        raise OnggiError(
            f"the host key of {alias} is not the pinned one. If the server's secret was "
            "replaced, `onggi ssh-config` pins the new key"
        )
    return client.access(host.workspace)


def main() -> None:
    # httpx would load its own command line, which doubles its import time.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    try:
        access = _access(Path(sys.argv[1]), sys.argv[2])
    except (OnggiError, OSError) as error:
        sys.exit(printable(f"Cannot reach the workspace: {error}"))
    except KeyboardInterrupt:
        sys.exit(130)
    unix_socket = str(access.unix_socket.absolute()) if access.unix_socket else None
    tunnel.carry(access.socket_url("/ssh"), access.token, unix_socket)


if __name__ == "__main__":
    reporter.set_default(StderrReporter())
    main()
