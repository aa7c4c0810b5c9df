"""Describes the hosts that a workspace was refused. A sandbox chose them, so they are untrusted."""

import shlex

from onggi.api.models import BlockedHost, Workspace


def summary(workspace: Workspace, most: int) -> str:
    names = list(dict.fromkeys(map(_name, workspace.blocked)))
    return ", ".join(names[:most]) + (f" +{len(names) - most}" if len(names) > most else "")


def hint(workspace: Workspace) -> str:
    """Gives the command that allows the newest grantable host, or that shows the log."""
    from onggi.templates.addresses import entry_for  # slow to load

    for each in workspace.blocked:
        if each.grantable and (entry := entry_for(each.host, each.port)):
            return f"To allow one: onggi egress allow {workspace.id[:8]} {shlex.quote(entry)}"
    return f"To see why: onggi egress log {workspace.id[:8]}"


def _name(blocked: BlockedHost) -> str:
    if blocked.port == 443:
        return blocked.host
    host = f"[{blocked.host}]" if ":" in blocked.host else blocked.host
    return f"{host}:{blocked.port}"
