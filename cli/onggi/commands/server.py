"""`onggi login`, `serve`, `down` and `admin`."""

import os
import sys
from typing import Annotated, NoReturn

import typer

from onggi.commands.options import Yes
from onggi.commands.servers import use, warn_if_overridden
from onggi.errors import OnggiError, UnreachableError
from onggi.ui.reporter import note

DEFAULT_PORT = 7420


def login(
    url: Annotated[
        str,
        typer.Argument(
            help="The server's address, ssh://user@host, or `embedded` for this machine's own."
        ),
    ],
    name: Annotated[
        str | None, typer.Option(help="What to save it as. By default, its host.")
    ] = None,
    no_browser: Annotated[
        bool,
        typer.Option(
            "--no-browser", help="Sign in with a browser on another machine, and paste the code."
        ),
    ] = False,
    with_key: Annotated[
        bool,
        typer.Option(
            "--with-key", help="Ask for an API key, though the server has single sign-on."
        ),
    ] = False,
) -> None:
    """Use a server from now on, by single sign-on, an API key or your own ssh.

    A key comes from ONGGI_API_KEY, a prompt or stdin.
    """
    from onggi.api.client import Client
    from onggi.state import servers

    if url == servers.EMBEDDED:
        use(url)
        return
    saved = servers.load()
    url = saved.url_of(url)
    if name is not None:
        saved.check_name(name, url)
    if servers.is_box(url):
        from onggi.connection.box.client import BoxClient

        BoxClient(url).join(may_ask=True)
        server, who = servers.Server(url), ""
    else:
        key = servers.environment_key_for(url, saved) or _obtain_key(url, no_browser, with_key)
        server = servers.Server(url, key)
        user = Client(server).whoami()
        who = f" as {user['username']} ({user['organization']})"
    servers.save(server, name)
    note(f"Logged in to {url}{who}.")
    warn_if_overridden()


def _obtain_key(url: str, no_browser: bool, with_key: bool) -> str:
    from onggi.commands import sign_in

    if (no_browser or sys.stdin.isatty()) and not with_key and sign_in.offered(url):
        return sign_in.sign_in(url, paste=no_browser)
    if sys.stdin.isatty():
        return str(typer.prompt("API key", hide_input=True, err=True)).strip()
    return sys.stdin.readline().strip()


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = DEFAULT_PORT,
    host: Annotated[str, typer.Option(help="Beyond loopback, it needs TLS.")] = "127.0.0.1",
    for_ssh: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run the controller in the foreground. Its workspaces go on when it stops."""
    if for_ssh:
        from onggi.commands.serve_for_ssh import answer

        answer(for_ssh)
        return
    from onggi.connection import linger

    # The controller stays in the foreground, but its sandboxes outlive the login.
    linger.arrange_or_warn()
    _become_controller("serve", f"--host={host}", f"--port={port}")


def admin(context: typer.Context) -> None:
    """Manage the server on this machine: keys, quotas and templates."""
    _become_controller("admin", *context.args)


def down(yes: Yes = False) -> None:
    """Hibernate the workspaces on this machine, or on the ssh:// box in use, and stop there."""
    from onggi.connection import embedded
    from onggi.state import servers
    from onggi.workspaces import hibernation

    box = None
    if url := servers.configured_box():
        from onggi.connection.box.client import BoxClient

        box = BoxClient(url)
    try:
        work = box.ask("work", may_ask=True)["work"] if box else hibernation.work_on_this_machine()
    except OnggiError as error:
        if box and isinstance(error, UnreachableError):
            raise
        # The stop goes ahead, since a controller that cannot list its work may be the reason for
        # it.
        work = [f"a workspace may be busy with work that cannot be listed ({error})"]
    hibernation.agree_to_end(work, "End that, and stop?", "nothing was stopped", yes=yes)
    if box:
        stopped = box.ask("down", may_ask=True)["stopped"]
        box.close()
    else:
        stopped = embedded.go_down()
    if stopped:
        where = f" {url}" if box else ""
        note(f"Stopped{where}. The workspaces keep their files, and any use wakes them.")
    else:
        note(f"No controller is running on {url or 'this machine'}.")


def _become_controller(*arguments: str) -> NoReturn:
    from onggi.connection import embedded

    embedded.require_linux()
    command = embedded.controller_command(*arguments)
    os.execv(command[0], command)
