"""Arguments and options that several commands share."""

from typing import Annotated

import typer

_REF = "A workspace's name, id or the start of its id."

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Answer yes to any question.")]
Detach = Annotated[bool, typer.Option("--detach", help="Return without waiting for it.")]
Ref = Annotated[str, typer.Argument(metavar="REF", help=_REF)]
OptionalRef = Annotated[
    str | None, typer.Argument(metavar="[REF]", help=f"{_REF} Default: this directory's.")
]
