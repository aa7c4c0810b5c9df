"""What `run`, `runs resume` and `runs logs --follow` share: their options, and how they end."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from onggi.errors import UnreachableError
from onggi.ui.reporter import note

if TYPE_CHECKING:
    from onggi.api.run_models import Limits, Run

Tokens = Annotated[
    str | None, typer.Option(metavar="N", help="Stop after this many tokens, such as 50k.")
]
Timeout = Annotated[
    str | None, typer.Option(metavar="TIME", help="Stop after this long, such as 30m.")
]
MaxTurns = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Stop after this many turns. Default: 25.")
]
PromptFile = Annotated[str | None, typer.Option(metavar="FILE", help="Read the prompt from here.")]
Detach = Annotated[bool, typer.Option("--detach", help="Return once it is running.")]
Result = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Lines = Annotated[bool, typer.Option("--jsonl", help="Print events and the result as JSON lines.")]


def limits(tokens: str | None, timeout: str | None, max_turns: int | None) -> "Limits":
    from onggi.api.run_models import Limits
    from onggi.commands import amounts

    return Limits(
        None if tokens is None else amounts.tokens(tokens),
        None if timeout is None else amounts.seconds(timeout),
        max_turns,
    )


def finish(run: "Run", offset: int, *, detach: bool, as_json: bool, lines: bool) -> NoReturn:
    """Follows the run and exits: with 0 if it is complete, or was left running on purpose."""
    from onggi.commands import run_output

    if not detach:
        run = follow(run, offset, lines=lines, aside=as_json and not lines)
    if lines:
        print(json.dumps({"type": "result"} | run.to_json()), flush=True)
    elif as_json:
        print(json.dumps(run.to_json()), flush=True)
    elif detach:
        print(run.id, flush=True)
    note(
        run_output.how_to_follow(run)
        if run.status == "running"
        else "\n".join(run_output.outcome(run))
    )
    raise typer.Exit(0 if run.status in ("complete", "running") else 1)


def follow(run: "Run", offset: int, *, lines: bool, aside: bool = False) -> "Run":
    """Prints events until the run ends; with `aside`, to stderr. Leaving never ends the run."""
    from onggi.api.client import Client
    from onggi.commands import run_output
    from onggi.workspaces.runs.tracking import tracked_runs

    runs = tracked_runs(Client(stay_down=True))
    write = run_output.write_lines if lines else run_output.write_text
    try:
        write(runs.follow(run.id, offset), sys.stderr if aside else sys.stdout)
        return runs.wait(run.id)
    except (KeyboardInterrupt, BrokenPipeError, UnreachableError):
        note(f"Run {run.id[:8]} goes on without this command. {run_output.how_to_follow(run)}")
        raise
