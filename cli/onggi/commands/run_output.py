"""Prints a run's events and outcome. What a sandbox wrote comes out as text, never as escapes."""

import json
import re
from collections.abc import Iterable
from typing import TextIO

from onggi.api.run_models import Event, Run
from onggi.text import counted, printable

_CHECK_LINES = 20


def as_text(text: str) -> str:
    """Keeps line breaks and tabs, and spells out every other control character."""
    return re.sub(r"[^\n\t]+", lambda found: printable(found[0]), text.replace("\r\n", "\n"))


def write_lines(events: Iterable[Event], out: TextIO) -> None:
    for event in events:
        print(json.dumps(event.to_json()), file=out, flush=True)


def write_text(events: Iterable[Event], out: TextIO) -> None:
    """A command's output comes in pieces, which are joined; all else starts a line."""
    mid_line = False
    try:
        for event in events:
            if event.type == "output":
                text = as_text(event.text)
            elif words := _words(event).rstrip():
                text = "\n" * mid_line + as_text(words) + "\n"
            else:
                continue
            print(text, end="", file=out, flush=True)
            mid_line = not text.endswith("\n") if text else mid_line
    finally:
        if mid_line:
            print(file=out, flush=True)


def _words(event: Event) -> str:
    data = event.data
    match event.type:
        case "turn_started":
            return f"── turn {event.turn}"
        case "message":
            return event.text
        case "tool":
            return printable(f"→ {data.get('name', '')} {data.get('summary', '')}")
        case "error":
            return f"error: {event.text}"
        case "notice":
            return f"── {event.text}"
        case "check" if data.get("passed") is True:
            return "── check passed"
        case "check":
            lines = str(data.get("output", "")).splitlines()[-_CHECK_LINES:]
            heading = f"── check failed with status {data.get('exitCode')}"
            return "\n".join([heading, *(f"  {each}" for each in lines)])
        case "status" if data.get("status") != "running":
            return f"── {data.get('status')}: {data.get('reason') or ''}".removesuffix(": ")
    return ""


def outcome(run: Run) -> list[str]:
    """Says where the run stands, and what can be done next."""
    short = run.id[:8]
    spent = f"{counted(run.turns, 'turn')} and {counted(run.tokens, 'token')}"
    reason = f": {run.reason}" if run.reason else "."
    state = "failed" if run.status == "failed" else f"is {run.status}"
    lines = [f"Run {short} {state} after {spent}{reason}"]
    if run.note:
        lines.append(run.note)
    if run.status == "running":
        lines.append(how_to_follow(run))
    elif run.removed:
        lines.append(
            f"`onggi runs diff {short}` gives its changes, apart from files that git ignores."
        )
        lines.append(
            "Its workspace went to the trash with all of its files; "
            f"`onggi restore {run.workspace[:8]}` brings it back until it is purged."
        )
    elif "its patch lacks" in run.note:
        lines.append(f"`onggi pull {run.workspace[:8]}` brings its work home.")
    elif not run.note:  # A note would say that the workspace or the patch is unavailable.
        lines.append(
            f"`onggi runs diff {short}` shows its changes; "
            f"`onggi pull {run.workspace[:8]}` brings them home."
        )
        if run.status != "complete":
            lines.append(f"`onggi runs resume {short}` continues it.")
    return [printable(each) for each in lines]


def how_to_follow(run: Run) -> str:
    short = run.id[:8]
    return f"`onggi runs logs {short} --follow` follows it; `onggi runs cancel {short}` ends it."
