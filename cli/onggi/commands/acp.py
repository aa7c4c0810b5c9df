"""`onggi acp`."""

from typing import Annotated, Literal

import typer

from onggi.commands import options
from onggi.commands.options import Yes


def acp(
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND…]", help="Run this ACP agent in the sandbox."),
    ] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="A", help="This agent. Default: kimchi.")
    ] = None,
    workspace: Annotated[
        str | None, typer.Option(metavar="REF", help="This workspace, not the project's last.")
    ] = None,
    yolo: Annotated[bool, typer.Option("--yolo", help="Allow all that the agent asks.")] = False,
    no_git_token: options.NoGitToken = False,
    _mode: Annotated[
        Literal["acp"], typer.Option("--mode", help="Accepted, as Kimchi's callers pass it.")
    ] = "acp",
    yes: Yes = False,
) -> None:
    """Be an ACP agent on stdio for an editor, while the real one runs in a sandbox."""
    from onggi.acp.process import serve
    from onggi.acp.project import Options

    serve(Options(workspace, agent, command or (), yolo, yes, git_token=not no_git_token))


def as_subcommand(arguments: list[str]) -> list[str]:
    """Reads `onggi --mode acp` as `onggi acp`, for callers that take us for `kimchi`."""
    flags = arguments[: arguments.index("--")] if "--" in arguments else arguments
    as_kimchi = any(each.partition("=")[0] == "--mode" for each in flags)
    return ["acp", *arguments] if as_kimchi and arguments[0].startswith("-") else arguments
