"""The `onggi` command: its own options, and how each subcommand can end."""

import gc
import signal
import sys
from typing import Annotated

import typer

from onggi.commands import acp
from onggi.commands.catalogue import OnDemand
from onggi.errors import OnggiError
from onggi.ui import reporter
from onggi.ui.reporter import note
from onggi.ui.stderr_reporter import StderrReporter

app = typer.Typer(
    cls=OnDemand,
    help="Remote coding sessions in sandboxes that you host.\n\n"
    "To start, run `onggi teleport` in a project. `onggi pull` brings the work home.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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
    # A closed terminal or a kill gets the same clean-up as Ctrl+C, unless nohup ignores it.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


def main() -> None:
    reporter.set_default(StderrReporter())
    # httpx would load its own command line, which we never use and which doubles its import time.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    # Most commands spend their time importing, where the garbage collector would find nothing.
    gc.set_threshold(50_000)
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
    finally:
        gc.freeze()
