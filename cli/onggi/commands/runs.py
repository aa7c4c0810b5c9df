"""`onggi runs`."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from onggi.commands import run_options
from onggi.commands.options import Json, tags_of
from onggi.errors import OnggiError, UsageError
from onggi.text import local_time, printable
from onggi.ui.output import print_json, print_table
from onggi.ui.reporter import note, warn

if TYPE_CHECKING:
    from onggi.api.run_models import Run

app = typer.Typer(help="List, inspect and steer runs.")

_TASK_WIDTH = 48
_SUBMODULE = b"\n+Subproject commit "

RunRef = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or the start of it.")]


@app.command("list")
@app.callback(invoke_without_command=True)
def list_runs(
    context: typer.Context,
    workspace: Annotated[str | None, typer.Option(metavar="REF", help="Only its runs.")] = None,
    tag: Annotated[
        list[str] | None, typer.Option(metavar="KEY:VALUE", help="Only runs with this tag.")
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="The newest N.")] = None,
    as_json: Json = False,
) -> None:
    """List your runs, newest first."""
    if name := context.invoked_subcommand:
        if workspace or tag or limit or as_json:
            raise UsageError(f"options go after the command, as in `onggi runs {name} --json`")
        return
    from onggi import Client

    tags = tags_of(tag, environment=False)
    runs = Client(interactive=True).runs.list(workspace=workspace, tags=tags, limit=limit)
    if as_json:
        print_json([each.to_json() for each in runs])
    elif runs:
        headings = ["RUN", "STATUS", "TURNS", "TOKENS", "STARTED", "WORKSPACE", "TASK"]
        print_table(headings, map(_cells, runs))
    else:
        note("No run fits." if workspace or tags else "You have no runs; `onggi run` starts one.")


def _cells(run: "Run") -> list[str]:
    task = " ".join((run.prompt or shlex.join(run.command or ())).split())
    task = task if len(task) <= _TASK_WIDTH else f"{task[: _TASK_WIDTH - 1]}…"
    figures = [str(run.turns), f"{run.tokens:,}", local_time(run.started_at)]
    return [run.id[:8], run.status, *figures, run.workspace_name, task]


@app.command()
def show(ref: RunRef, as_json: Json = False) -> None:
    """Show a run's task and where it stands."""
    from onggi import Client

    run = Client(interactive=True).runs.get(ref)
    if as_json:
        print_json(run.to_json())
        return
    facts = {
        "run": run.id,
        "status": run.status,
        "reason": run.reason,
        "note": run.note,
        "workspace": f"{run.workspace_name} ({'deleted' if run.removed else run.workspace[:8]})",
        "agent": run.agent,
        "command": shlex.join(run.command or ()),
        "until": run.until,
        "turns": str(run.turns),
        "tokens": f"{run.tokens:,}",
        "started": local_time(run.started_at),
        "finished": run.finished_at and local_time(run.finished_at),
        "tags": ", ".join(f"{key}:{value}" for key, value in run.tags.items()),
        "prompt": run.prompt,
    }
    for name, text in facts.items():
        for number, line in enumerate((text or "").splitlines()):
            print(f"{'' if number else name:<10} {printable(line)}")


@app.command()
def logs(
    ref: RunRef,
    offset: Annotated[int, typer.Option(metavar="N", min=0, help="Start at this event.")] = 0,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until it ends, and exit as `run` does.")
    ] = False,
    lines: Annotated[bool, typer.Option("--json", "--jsonl", help="Print JSON lines.")] = False,
) -> None:
    """Print a run's events."""
    from onggi import Client
    from onggi.commands import run_output

    runs = Client(interactive=True).runs
    if not follow:
        (run_output.write_lines if lines else run_output.write_text)(
            runs.log(ref, offset), sys.stdout
        )
        return
    run = run_options.follow(runs.get(ref), offset, lines=lines)
    note("\n".join(run_output.outcome(run)))
    raise typer.Exit(0 if run.status == "complete" else 1)


@app.command()
def diff(ref: RunRef) -> None:
    """Print all that a run has changed, as a patch for `git apply`."""
    import codecs

    from onggi import Client
    from onggi.commands.run_output import as_text

    pieces, empty = Client(interactive=True).runs.stream_patch(ref), True
    if sys.stdout.isatty():
        for text in codecs.iterdecode(pieces, "utf-8", "backslashreplace"):
            empty = False
            print(as_text(text), end="", flush=True)
    else:
        end, linked = b"", False
        for piece in pieces:
            empty, end = empty and not piece, end[-len(_SUBMODULE) :] + piece
            linked = linked or _SUBMODULE in end
            sys.stdout.buffer.write(piece)
        sys.stdout.buffer.flush()
        if linked:
            note("It moves a submodule: use `git apply --index`, then `git submodule update`.")
    if empty:
        note("The run has changed nothing.")


@app.command()
def cancel(ref: RunRef, as_json: Json = False) -> None:
    """End a run and its processes. Its files stay, unless it was started with --rm."""
    from onggi import Client
    from onggi.commands.run_output import outcome

    run = Client(interactive=True).runs.cancel(ref)
    if as_json:
        print_json(run.to_json())
    if run.status == "running":
        raise OnggiError(f"the run has not ended yet; see `onggi runs show {ref}`. {run.note}")
    if run.status != "cancelled":
        warn("it had ended already")
    note("\n".join(outcome(run)))


@app.command()
def delete(
    refs: Annotated[list[str], typer.Argument(metavar="RUN…", help="Ids, or the starts of them.")],
) -> None:
    """Delete ended runs, with their logs and patches. Their workspaces and usage stay."""
    from onggi import Client

    runs = Client(interactive=True).runs
    for run_id in dict.fromkeys(runs.get(ref).id for ref in refs):
        runs.delete(run_id)
        note(f"Deleted run {run_id[:8]}.")


@app.command()
def resume(
    ref: RunRef,
    prompt: Annotated[
        str | None, typer.Argument(metavar="[PROMPT]", help="Say this next; - reads stdin.")
    ] = None,
    prompt_file: run_options.PromptFile = None,
    tokens: run_options.Tokens = None,
    timeout: run_options.Timeout = None,
    max_turns: run_options.MaxTurns = None,
    detach: run_options.Detach = False,
    as_json: run_options.Result = False,
    lines: run_options.Lines = False,
) -> None:
    """Continue a run that has ended, in the same conversation. Its limits count anew."""
    from onggi import Client
    from onggi.commands.prompts import read_prompt

    text = read_prompt(prompt, prompt_file)
    limits = run_options.limits(tokens, timeout, max_turns)
    runs = Client(interactive=True).runs
    before = runs.get(ref)
    run = runs.resume(before.id, text or None, **vars(limits))
    run_options.finish(run, before.events, detach=detach, as_json=as_json, lines=lines)
