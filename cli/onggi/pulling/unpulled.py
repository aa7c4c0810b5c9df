"""Names the work that only a sandbox holds, before a command would lose or strand it."""

from pathlib import Path

from onggi.client import Client
from onggi.conversations import remote as agents
from onggi.conversations import returning
from onggi.errors import OnggiError
from onggi.output import listing, warn
from onggi.pulling.exchanged import Exchanged
from onggi.pulling.remote import connect
from onggi.records import Workspace
from onggi.ssh import Ssh
from onggi.trees.git import reported

_PATIENCE_SECONDS = 20


def describe(ssh: Ssh, workspace: Workspace) -> list[str]:
    """Commits, stashes and changed files that were neither pulled nor pushed."""
    with reported():
        bases = {each.directory: each.state() for each in Exchanged.all_of(workspace.id)}
        if workspace.directory:
            bases.setdefault(workspace.directory, {})
        lines: list[str] = []
        for directory, base in bases.items():
            with connect(ssh, directory, _PATIENCE_SECONDS) as remote:
                where = f"{directory}: " if len(bases) > 1 else ""
                lines += (where + line for line in remote.unpulled(base))
        return lines


def describe_conversations(ssh: Ssh, workspace: Workspace) -> list[str]:
    if not workspace.directory:
        return []
    with reported():
        roots = {each.directory: Path(each.source) for each in Exchanged.all_of(workspace.id)}
    with agents.connect(ssh, _PATIENCE_SECONDS) as remote:
        root = roots.get(workspace.directory)
        return returning.unpulled(remote, workspace.id, workspace.directory, root)


def warn_of(client: Client, workspace: Workspace) -> None:
    for warning in warnings(client, workspace):
        warn(warning)


def warnings(client: Client, workspace: Workspace, most: int = 20) -> list[str]:
    """Never wakes the workspace, and never fails: a broken one must still be deletable."""
    unchecked = f"{workspace.name} was not checked for work that has not been pulled"
    remedy = f"`onggi pull {workspace.id[:8]}` brings it home."
    if workspace.status != "ready":
        advice = f". If it holds any, {remedy}" if workspace.asleep else ""
        return [f"{unchecked}, as it is {workspace.status}{advice}"]
    found: list[str] = []
    lines: list[str] = []
    try:
        with Ssh(client.access(workspace.id)) as ssh:
            lines += describe(ssh, workspace)
            lines = describe_conversations(ssh, workspace) + lines
    except (OnggiError, OSError) as error:
        found.append(f"{unchecked}: {error}")
    if lines:
        held = f"{workspace.name} holds work that was neither pulled nor pushed"
        found.append(f"{held}:\n{listing(lines, most)}\n{remedy}")
    return found
