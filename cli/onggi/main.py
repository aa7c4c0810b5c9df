"""The entry point: it prepares the process, runs a command, and turns errors into exit statuses."""

import gc
import signal
import sys

from onggi.errors import OnggiError
from onggi.ui import reporter
from onggi.ui.reporter import note
from onggi.ui.stderr_reporter import StderrReporter


def main() -> None:
    # Most commands spend their time importing, where the garbage collector would find nothing.
    gc.set_threshold(50_000)
    # httpx would load its own command line, which we never use and which doubles its import time.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    reporter.set_default(StderrReporter())
    # A closed terminal or a kill gets the same clean-up as Ctrl+C, unless nohup ignores it.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        _run(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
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


def _run(arguments: list[str]) -> None:
    match arguments:
        # Scripts run `exec` in loops, and loading the parser would take a tenth of its time.
        case ["exec", ref, "--", *command] if command and not ref.startswith("-"):
            from onggi.commands.over_ssh import run_command

            sys.exit(run_command(ref, command))
        case _:
            from onggi.commands import acp
            from onggi.commands.app import app

            app(acp.as_subcommand(arguments), prog_name="onggi")
