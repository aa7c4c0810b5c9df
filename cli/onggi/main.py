"""The `onggi` command: its list of subcommands, and how each of them can end."""

import signal
import sys
from typing import Annotated

import typer

from onggi.commands import (
    acp,
    attach,
    code,
    console,
    doctor,
    egress,
    env,
    first_template,
    forward,
    git_token,
    hibernation,
    kimchi_key,
    model_key,
    pull,
    run,
    runs,
    secret,
    server,
    servers,
    share,
    shell,
    snapshots,
    ssh_config,
    sync,
    teleport,
    template,
    usage,
    workspaces,
)
from onggi.errors import OnggiError
from onggi.output import note

app = typer.Typer(
    help="Remote coding sessions in sandboxes that you host.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
sync_app = typer.Typer(help="Copy files to or from a workspace.", no_args_is_help=True)
egress_app = typer.Typer(help="What a workspace may reach.", cls=egress.ShowsByDefault)

app.command(cls=teleport.WithCommand)(teleport.teleport)
app.command()(pull.pull)
app.command(cls=teleport.WithCommand)(run.run)
app.command()(usage.usage)
app.command()(acp.acp)
app.command()(attach.attach)
app.command()(workspaces.remote_sessions)
app.command("exec")(shell.exec_command)
app.command()(shell.terminal)
app.command()(ssh_config.ssh_config)
app.command()(code.code)
app.command()(forward.forward)
app.command()(console.console)
app.command()(hibernation.hibernate)
app.command()(hibernation.wake)
app.command()(snapshots.snapshot)
app.command()(snapshots.fork)
app.command()(share.share)
app.command()(workspaces.rename)
app.command()(workspaces.delete)
app.command()(first_template.init)
app.command()(template.validate)
app.command()(template.schema)
app.command()(doctor.doctor)
app.command()(server.login)
app.command()(env.env)
app.command()(server.serve)
app.command()(server.down)
app.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)(server.admin)
sync_app.command()(sync.up)
sync_app.command()(sync.down)
egress_app.command()(egress.show)
egress_app.command()(egress.allow)
egress_app.command()(egress.revoke)
egress_app.command()(egress.log)
egress_app.command()(first_template.suggest)
app.add_typer(sync_app, name="sync")
app.add_typer(runs.app, name="runs")
app.add_typer(snapshots.app, name="snapshots")
app.add_typer(servers.app, name="servers")
app.add_typer(secret.app, name="secret")
app.add_typer(git_token.app, name="git-token")
app.add_typer(model_key.app, name="model-key")
app.add_typer(kimchi_key.app, name="kimchi-key")
app.add_typer(egress_app, name="egress")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"onggi {version('onggi')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    # A closed terminal or a kill gets the same clean-up as Ctrl+C, unless under nohup.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


def main() -> None:
    # httpx would load its own command line, which we never use and which doubles its import time.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    try:
        app(acp.as_subcommand(sys.argv[1:]), prog_name="onggi")
    except OnggiError as error:
        note(f"error: {error}")
        sys.exit(error.exit_code)
    except UnicodeEncodeError:
        note("error: an argument or the name of this directory is not valid UTF-8; change it")
        sys.exit(2)
    except OSError as error:
        note(f"error: {error}")
        sys.exit(1)
