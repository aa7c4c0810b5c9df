"""`onggi teleport`."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from onggi.commands import options
from onggi.commands.attach import can_attach, session_size, show
from onggi.commands.options import Json, Yes, flag, tags_of
from onggi.ui.output import print_json
from onggi.ui.reporter import confirm, interactive, note
from onggi.workspaces import lookup

if TYPE_CHECKING:
    from onggi.api.client import Client
    from onggi.api.models import Workspace
    from onggi.workspaces.teleport.request import IsOutdated


class WithCommand(TyperCommand):
    """Sets aside what follows `--`, whose first word would otherwise be taken for NAME."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


def teleport(
    context: typer.Context,
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[NAME] [-- COMMAND…]",
            help="The session's name, and a program to run in place of the agent or shell.",
        ),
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
    ask: Annotated[bool, flag("--ask", "Forget your answers for this repository.")] = False,
    as_json: Json = False,
) -> None:
    """Move this working tree and its conversation to a sandbox; resume it, or run COMMAND."""
    from onggi.api.client import Client
    from onggi.connection.apparmor import offer_apparmor
    from onggi.conversations.selection import AgentOptions, select_agent
    from onggi.state.config import load_config
    from onggi.workspaces.teleport import operation
    from onggi.workspaces.teleport.named_credentials import NamedCredentials
    from onggi.workspaces.teleport.request import Consent, SessionOptions, Source, TeleportRequest
    from onggi.workspaces.teleport.session import start_or_join

    here, command = Path.cwd(), context.meta["command"]
    source = Source(here, workspace, template, git_repo, branch, allow_dirty, include or (), force)
    wanted = SessionOptions(name, session_size(), not (as_json or detach) and can_attach())
    agent_options = AgentOptions(agent, fresh, prompt, yolo)
    tags = tags_of(tag, environment=True)
    load_config()  # A mistake in it is better told before the upload than after.
    client = Client()
    if client.embedded:
        offer_apparmor(yes)
    request = TeleportRequest(
        source,
        Consent.to_everything(yes, afresh=ask),
        NamedCredentials(git_token=not no_git_token),
        tags,
        command,
        wanted,
        select_agent=lambda: select_agent(agent_options, here, command, cloning=bool(git_repo)),
        reuse=lambda *tree: None if git_repo or template else _offer_last(client, *tree, yes=yes),
        while_waiting=lambda: wanted.attaching and import_module("onggi.terminal.viewer"),
    )
    with operation.teleport(client, request) as delivery:
        filled = delivery.workspace
        if wanted.attaching:
            from onggi.workspaces.questions import Listener

            # Otherwise a connection that comes before the viewer would be refused, not asked about.
            Listener(client.access(filled.id))
        session = start_or_join(client, delivery, wanted)

    if as_json:
        print_json(
            {
                "workspace": filled.id,
                "name": filled.name,
                "session": session.name,
                "cwd": session.cwd,
            }
        )
    elif wanted.attaching:
        # The viewer covers the warning that names these files, until the user leaves it.
        held = delivery.held_back
        notice = f"held back: {', '.join(held)}" if held else ""
        show(client, filled.id, filled.name, session.name, read_only=False, notice=notice)
    else:
        note(f"Session {session.name} is running in {filled.name}; `onggi attach` opens it.")


def _offer_last(
    client: "Client", root: Path, is_outdated: "IsOutdated", *, yes: bool
) -> "Workspace | None":
    from onggi.workspaces.unpulled import warn_of

    last = lookup.last_workspace(client, root)
    if not last or last.status == "deleting":
        return None
    warn_of(client, last, deleting=False)
    if not interactive():
        return None
    question = f"This directory already has workspace {last.name}. Use it?"
    if outdated := is_outdated(last):
        note("The template has changed, and only a new workspace would follow it.")
    return last if confirm(question, yes=yes, default=not outdated) else None
