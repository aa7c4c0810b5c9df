"""Arguments and options that several commands share."""

import os
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from onggi.errors import UsageError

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


def tags_of(options: Sequence[str] | None, *, environment: bool) -> dict[str, str]:
    from onggi_schema.tags import parse_tags

    try:
        return parse_tags(options or (), os.environ.get("KIMCHI_TAGS", "") if environment else "")
    except ValueError as error:
        raise UsageError(str(error)) from None
