"""Decides who is the author of commits in a shared workspace. The worker stores the names."""

from onggi_controller.store.tables import User, Workspace
from onggi_schema.api.control import Token
from onggi_schema.api.sharing import Role


def guest_name(workspace: Workspace, user: User) -> str | None:
    return None if user.id == workspace.owner_id else user.name


def with_author_hints(token: Token, workspace: Workspace, user: User, role: Role) -> Token:
    """Asks a guest or a new owner for their git name, which no teleport has sent here."""
    if role != "watcher":
        token.guest = guest_name(workspace, user)
        if workspace.status == "ready" and (token.guest or workspace.unopened):
            token.wants_author = True
    return token
