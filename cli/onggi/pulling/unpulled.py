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
    """Never wakes the workspace, and never fails: a broken one must still be deletable."""
    unchecked = f"{workspace.name} was not checked for work that has not been pulled"
    if workspace.status != "ready":
        warn(f"{unchecked}, as it is {workspace.status}")
        return
    lines: list[str] = []
    try:
        with Ssh(client.access(workspace.id)) as ssh:
            lines += describe(ssh, workspace)
            lines = describe_conversations(ssh, workspace) + lines
    except OnggiError as error:
        warn(f"{unchecked}: {error}")
    if lines:
        warn(
            f"{workspace.name} holds work that was neither pulled nor pushed:\n{listing(lines)}\n"
            f"`onggi pull {workspace.id[:8]}` brings it home."
        )
