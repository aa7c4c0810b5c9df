"""Arguments and options that several commands share."""

import os
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from onggi.errors import UsageError, refuse_empty

_REF = "A workspace's name, id or the start of its id."

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Answer yes to any question.")]
Detach = Annotated[bool, typer.Option("--detach", help="Return without waiting for it.")]
Ref = Annotated[str, typer.Argument(metavar="REF", help=_REF)]
OptionalRef = Annotated[
    str | None, typer.Argument(metavar="[REF]", help=f"{_REF} Default: this directory's.")
]


def flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


def value(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


# `teleport` and `run` share these, which say what goes to the workspace.
Into = Annotated[str | None, value("REF", "Use this workspace, not a new one.")]
Template = Annotated[str | None, value("NAME", "Use this template of your organization's.")]
GitRepo = Annotated[str | None, value("URL", "Clone this, and send no files.")]
Branch = Annotated[str | None, value("B", "The branch for --git-repo.")]
AllowDirty = Annotated[bool, flag("--allow-dirty", "Send uncommitted work too.")]
Include = Annotated[
    list[str] | None, value("GLOB", "Send held-back files or edits, or ignored files. Repeatable.")
]
Force = Annotated[bool, flag("--force", "Send a tree of more than 5 GB.")]
NoGitToken = Annotated[bool, flag("--no-git-token", "Forward no git token.")]
Agent = Annotated[str | None, value("A", "This agent, not the one last used here.")]
Fresh = Annotated[bool, flag("--skip-session", "Start the agent with no history.")]
Yolo = Annotated[bool, flag("--yolo", "Lift the agent's permission questions.")]


def refusing_empty_values(command: Any) -> Any:
    """Makes each option of a command, and of its subcommands, refuse an empty value."""
    for option in command.params:
        if option.param_type_name == "option" and not (option.callback or option.hidden):
            option.callback = _not_empty
    for each in getattr(command, "commands", {}).values():
        refusing_empty_values(each)
    return command


def _not_empty(_context: object, option: Any, given: object) -> object:
    refuse_empty(max(option.opts, key=len), given)
    return given


def tags_of(options: Sequence[str] | None, *, environment: bool) -> dict[str, str]:
    from onggi_schema.tags import parse_tags

    try:
        return parse_tags(options or (), os.environ.get("KIMCHI_TAGS", "") if environment else "")
    except ValueError as error:
        raise UsageError(str(error)) from None
