"""What the top row says of the template's `install`, `services` and `setup`."""

from onggi.api.models import Workspace
from onggi.workspaces import blocked_hosts


def words(workspace: Workspace, retry: str) -> str:
    """Names a part that has failed, or else one that is under way. `retry` names the key."""
    parts = {each.startup_state: each for each in reversed(workspace.sessions) if each.startup}
    if failed := parts.get("failed"):
        refused = f" · {blocked_hosts.summary(workspace, 1)} was refused" * bool(workspace.blocked)
        return f"{failed.name} failed · {retry} retries{refused}"
    if running := parts.get("running"):
        verb = "running" if running.startup in ("install", "setup") else "starting"
        return f"{running.name} is {verb}"
    return ""


def may_change_unannounced(workspace: Workspace, in_view: str) -> bool:
    """The worker reports the output of every tab but the one in view, which may be a part's."""
    session = workspace.session(in_view)
    return bool(session and session.alive and session.startup_state not in (None, "done"))
