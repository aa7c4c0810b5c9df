"""The `onggi` command's own help and options. `catalogue.py` has its subcommands."""

from typing import Annotated

import typer

from onggi.commands.catalogue import OnDemand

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
    """The options have done their work in their callbacks."""
