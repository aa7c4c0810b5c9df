"""`onggi egress`."""

import itertools
import json
import time
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from onggi.commands.init import suggest
from onggi.commands.options import Json, OptionalRef, Ref
from onggi.errors import UnreachableError, UsageError
from onggi.text import printable
from onggi.ui.output import print_json, print_table
from onggi.ui.reporter import note, warn
from onggi.workspaces import lookup

_FOLLOW_SECONDS = 0.5
_EFFECTS = {"ignored": "ignored (grants are off)", "internal": "not public, may be allowed"}

Entry = Annotated[
    str,
    typer.Argument(metavar="ENTRY", help="Such as example.com, *.example.com:443 or 192.0.2.0/24."),
]


class ShowsByDefault(TyperGroup):
    """`egress [REF]` is `egress show [REF]`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        named = args and args[0] in (*self.commands, *ctx.help_option_names)
        completing = not args and ctx.resilient_parsing
        return super().parse_args(ctx, args if named or completing else ["show", *args])


app = typer.Typer(help="What a workspace may reach.", cls=ShowsByDefault)


@app.command()
def show(ref: OptionalRef = None, as_json: Json = False) -> None:
    """Show the policy in force, and where each part came from. This is the default."""
    from onggi.api.client import Client

    client = Client()
    egress = client.egress(lookup.find(client, ref).id)
    if as_json:
        print_json(egress)
        return
    rows = [
        [rule["entry"], _EFFECTS.get(rule["effect"], rule["effect"]), rule["source"]]
        for rule in egress["rules"]
    ]
    rest = ["anything else", "deny" if egress["denyByDefault"] else "allow", egress["source"]]
    print_table(["ENTRY", "EFFECT", "FROM"], [*rows, rest])
    if not egress["grantsEnabled"]:
        note("The operator has turned grants off.")


@app.command()
def allow(ref: Ref, entry: Entry) -> None:
    """Let a workspace reach one more destination. Returns once that is in force."""
    from onggi.api.client import Client

    entry, client = _checked(entry), Client()
    workspace = lookup.find(client, ref)
    if obstacle := client.allow_egress(workspace.id, entry):
        warn(f"{entry} is granted, but stays closed: {obstacle}")
    else:
        note(f"{workspace.name} may now reach {entry}.")


@app.command()
def revoke(ref: Ref, entry: Entry) -> None:
    """Take a grant back, and cut the connections that only it allowed."""
    from onggi.api.client import Client

    entry, client = _checked(entry), Client()
    workspace = lookup.find(client, ref)
    client.revoke_egress(workspace.id, entry)
    note(f"{workspace.name} no longer has a grant for {entry}.")


@app.command()
def log(
    ref: OptionalRef = None,
    limit: Annotated[int, typer.Option(min=1, max=5000, help="How many of the newest.")] = 1000,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing; JSON is one object a line.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show the connections that a workspace tried, and why each passed or not."""
    from onggi.api.client import Client

    client = Client()
    workspace_id = lookup.find(client, ref).id
    entries, cursor = client.egress_log_after(workspace_id, 0, limit)
    if follow:
        _follow(workspace_id, entries, cursor, as_json)
    elif as_json:
        print_json(entries)
    elif not entries:
        note("The workspace has tried no connection.")
    else:
        print_table(["TIME", "DECISION", "HOST", "PORT", "REASON"], map(_row, entries))


def _follow(workspace_id: str, entries: list[dict[str, Any]], cursor: int, as_json: bool) -> None:
    from onggi.api.client import Client

    client, reached = Client(stay_down=True), True
    while True:
        for entry in entries:
            cells = itertools.starmap(str.ljust, zip(_row(entry), (0, 0, 32, 5, 0), strict=True))
            print(json.dumps(entry) if as_json else printable("  ".join(cells)), flush=True)
        time.sleep(_FOLLOW_SECONDS)
        try:
            (entries, cursor), reached = client.egress_log_after(workspace_id, cursor), True
        except UnreachableError as error:
            if reached:
                warn(f"{error}; still trying")
            entries, reached = [], False


def _row(entry: dict[str, Any]) -> list[str]:
    decision = "allowed" if entry["allowed"] else "refused"
    return [entry["time"], decision, entry["host"], str(entry["port"]), entry["reason"]]


def _checked(entry: str) -> str:
    from onggi_schema.egress_rules import RuleError, parse_rule

    try:
        return str(parse_rule(entry))
    except RuleError as error:
        raise UsageError(str(error)) from None


app.command()(suggest)
