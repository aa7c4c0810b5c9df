"""The controller's commands, which the CLI execs for `serve`, `admin` and `doctor`."""

import dataclasses
import json
import os
import sys

from onggi_common.home.paths import state_directory
from onggi_controller import admin
from onggi_controller.admin.common import group
from onggi_controller.errors import RefusedError, SetupError
from onggi_controller.runtimes.interface import RuntimeFailedError
from onggi_controller.server.logs import start_logging
from onggi_controller.settings import read_settings

app = group("Run or manage a controller.")
app.add_typer(admin.app, name="admin")


@app.command()
def serve(host: str = "127.0.0.1", port: int = 0) -> None:
    import uvloop

    from onggi_controller import company_proxy
    from onggi_controller.crypto import trust
    from onggi_controller.server import connection_limit, process

    state, settings = state_directory(), read_settings()
    # Both raise for a wrong setting. They run first, while relative paths still resolve.
    company_proxy.upstream_proxy(settings)
    trust.upstream_certificates(settings)
    os.chdir("/")  # so that the server does not keep its caller's directory in use
    start_logging(settings.log_format, state)
    connection_limit.raise_descriptor_limit()
    uvloop.run(process.serve(state, settings, host, port))


@app.command()
def check() -> None:
    from onggi_controller.runtimes.local.checks import run_checks

    checks = run_checks(state_directory(), read_settings().disk_reserve)
    print(json.dumps([dataclasses.asdict(each) for each in checks]))


@app.command()
def install_apparmor() -> None:
    from onggi_controller.runtimes.local import apparmor

    apparmor.install()


def main() -> None:
    try:
        app(prog_name="onggi")
    except (SetupError, RefusedError, RuntimeFailedError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code if isinstance(error, SetupError) else 1)
