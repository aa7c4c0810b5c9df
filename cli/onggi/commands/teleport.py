"""`onggi teleport`."""

import contextlib
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from onggi.commands import options
from onggi.commands.attach import can_attach, session_size, show
from onggi.commands.options import Json, Yes, flag, tags_of
from onggi.ui.output import print_json
from onggi.ui.reporter import confirm, interactive, note

if TYPE_CHECKING:
    from onggi.api.client import Client
    from onggi.api.models import Workspace


class WithCommand(TyperCommand):
    """Sets aside what follows `--`, whose first word would otherwise be taken for NAME."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


def teleport(
    context: typer.Context,
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME] [-- COMMAND…]", help="The session's name.")
    ] = None,
    workspace: options.Into = None,
    template: options.Template = None,
    git_repo: options.GitRepo = None,
    branch: options.Branch = None,
    allow_dirty: options.AllowDirty = False,
    include: options.Include = None,
    force: options.Force = False,
    no_git_token: options.NoGitToken = False,
    agent: options.Agent = None,
    fresh: options.Fresh = False,
    prompt: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Set the agent working on this.")
    ] = None,
    yolo: options.Yolo = False,
    tag: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY:VALUE", help="Tag the workspace. May be repeated."),
    ] = None,
    detach: Annotated[bool, flag("--detach", "Start the session and return.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Move this working tree and its conversation to a sandbox; resume it, or run COMMAND."""
    from onggi.api.client import Client
    from onggi.connection.apparmor import offer_apparmor
    from onggi.conversations.selection import Wish, choose
    from onggi.state.config import load_config
    from onggi.workspaces.teleport import delivery, plan
    from onggi.workspaces.teleport.consent import clear

    clone = plan.checked_clone(git_repo, branch, template, workspace)
    tags = tags_of(tag, environment=True)
    load_config()  # A mistake in it is better told before the upload than after.
    client = Client()
    lock = context.with_resource(contextlib.ExitStack())
    lock.enter_context(plan.locked(Path.cwd(), clone))
    departure = plan.prepare(
        Path.cwd(), clone=clone, allow_dirty=allow_dirty, force=force, includes=include or ()
    )
    departure = dataclasses.replace(departure, template_name=template, tags=tags)
    wish = Wish(agent, fresh, prompt, yolo)
    choice = choose(wish, Path.cwd(), context.meta["command"], cloning=bool(clone))
    if client.embedded:
        offer_apparmor(yes)
    if workspace is not None:
        into: Workspace | None = client.find(workspace)
    else:
        into = None if clone or template else _offer_last(client, departure.root, yes)
    departure = clear(
        client, departure, Path.cwd(), choice, into=into, yes=yes, git_token=not no_git_token
    )
    arrival = delivery.teleport(
        client,
        departure,
        into=into,
        session=name,
        command=context.meta["command"],
        size=session_size(),
        attaching=not (as_json or detach) and can_attach(),
    )
    lock.close()
    if as_json:
        print_json(dataclasses.asdict(arrival))
    elif detach or not can_attach():
        note(f"Session {arrival.session} is running in {arrival.name}; `onggi attach` opens it.")
    else:
        show(client, arrival.workspace, arrival.name, arrival.session, read_only=False)


def _offer_last(client: "Client", root: Path, yes: bool) -> "Workspace | None":
    from onggi.workspaces.unpulled import warn_of

    last = client.last_workspace(root)
    if not last or last.status == "deleting":
        return None
    warn_of(client, last, deleting=False)
    if not interactive():
        return None
    question = f"This directory already has workspace {last.name}. Use it?"
    return last if confirm(question, yes=yes, default=True) else None
