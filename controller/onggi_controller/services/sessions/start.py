"""Starts a session. The clone and the conversation come first, so a failure leaves no session.

Only the owner's request can open a host. A guest can use only the hosts that are already allowed.
"""

import contextlib
import posixpath
from collections.abc import AsyncIterator

from onggi_common.channel.framing import Message
from onggi_common.sandbox import SANDBOX_HOME
from onggi_controller.errors import RefusedError
from onggi_controller.sandbox.calls import UnansweredError, talking_to
from onggi_controller.services import channels
from onggi_controller.services.context import Context
from onggi_controller.services.git_urls import parse_source
from onggi_controller.services.sessions.end import end_session, forget_session
from onggi_controller.services.sessions.listing import describe, list_sessions
from onggi_controller.services.workspaces import make_ready
from onggi_controller.store import git_logins, sessions, tables, workspaces
from onggi_controller.store.tables import Workspace
from onggi_schema.api.sessions import GitSource, Session, SessionRequest

_CLONE_SECONDS = 3600.0
_HISTORY_SECONDS = 300.0

# The stock client sends none of these fields. For other clients, no `command` means a shell.
_OUR_FIELDS = ("command", "agent", "model_hosts", "cols", "rows")


async def start_session(
    context: Context,
    workspace: Workspace,
    name: str,
    request: SessionRequest,
    history: AsyncIterator[bytes] | None,
    *,
    guest: str | None,
) -> Session:
    store, by_owner = context.store, not guest
    if not by_owner:
        request = request.model_copy(update={"model_hosts": []} if request.model_hosts else {})
    elif workspace.unopened:
        await store.write(workspaces.change, workspace.id, unopened=False)
    await store.read(sessions.check_free, workspace.id, name)
    cwd = posixpath.normpath(request.cwd or f"{SANDBOX_HOME}/{name}")
    fresh_clone = False
    if git := request.details and request.details.git:
        fresh_clone = await clone(context, workspace, git, cwd, by_owner=by_owner)
        git.repo = parse_source(git.repo).url
    if history:
        await _store_history(context, workspace, name, cwd, history)
    await make_ready(context, workspace)
    if request.agent_mode == "PTY":
        await _make_room(context, workspace.id)
    stored = request.model_dump(mode="json") | {"cwd": cwd, "guest": guest}
    # The row is stored first, so a running session is listed even if the controller dies now.
    row = await store.write(sessions.add, workspace.id, name, stored)
    operation = "create_acp" if sessions.is_acp(row) else "create_session"
    stock = request.model_fields_set.isdisjoint(_OUR_FIELDS)
    launch = launch_of(row) | {"stock": stock, "uploaded": history is not None}
    if request.model_hosts:  # the call below then waits until they are allowed
        workspace = await store.read(workspaces.get, workspace.id)
        context.reconciler.nudge(workspace.sandbox_id)
    try:
        await channels.call(context, workspace, "worker", operation, launch)
    except UnansweredError:
        raise
    except RefusedError:
        await forget_session(context, workspace, name)
        raise
    return describe(row).model_copy(update={"fresh_clone": fresh_clone})


async def _make_room(context: Context, workspace_id: str) -> None:
    """At the limit on terminals, removes the ones that ended first."""
    if len(await context.store.read(sessions.of, [workspace_id])) < sessions.MAX_TERMINALS:
        return
    workspace = await context.store.read(workspaces.get, workspace_id)
    terminals = (await list_sessions(context, [workspace])).get(workspace_id, [])
    # Closing the tab of a step that has failed would give the step up.
    spare = [each for each in terminals if each.startup_state != "failed"]
    ended = sorted((each.finished_at, each.name) for each in spare if each.finished_at)
    for _, name in ended[: max(len(terminals) + 1 - sessions.MAX_TERMINALS, 0)]:
        await end_session(context, workspace, name)


def launch_of(row: tables.Session) -> Message:
    """What the worker needs to start a session's program."""
    fields = ("cwd", "command", "agent", "yolo", "cols", "rows")
    launch = {"name": row.name, "guest": row.request.get("guest")}
    return launch | {each: row.request[each] for each in fields}


async def clone(
    context: Context, workspace: Workspace, git: GitSource, cwd: str, *, by_owner: bool
) -> bool:
    source = parse_source(git.repo)
    target = (git.target_directory or "").strip("/")
    if ".." in target.split("/"):
        raise RefusedError("targetDirectory must be inside cwd")
    directory = cwd if target in ("", posixpath.basename(cwd)) else f"{cwd}/{target}"

    async def set_allowed(allowed: bool) -> bool:
        changed = await context.store.write(
            workspaces.set_git_host, workspace.id, source.host_and_port, allowed=allowed
        )
        context.reconciler.nudge(workspace.sandbox_id)
        return changed

    token_host = source.host_and_port.removesuffix(":443")
    newly_bound = (
        by_owner
        and source.url.startswith("https:")
        and await context.store.write(git_logins.bind_hostless_token, workspace.id, token_host)
    )
    newly_allowed = by_owner and await set_allowed(True)
    try:
        result = await channels.call(
            context,
            await context.store.read(workspaces.get, workspace.id),
            "worker",
            "clone",
            {"repo": source.url, "branch": git.branch, "cwd": directory, "shallow": git.no_history},
            _CLONE_SECONDS,
        )
    except RefusedError:
        if newly_bound:
            await context.store.write(git_logins.put, workspace.id, token_host, None, replace=True)
        if newly_allowed:
            await set_allowed(False)
        raise
    return result.get("fresh") is True


async def _store_history(
    context: Context, workspace: Workspace, name: str, cwd: str, history: AsyncIterator[bytes]
) -> None:
    with contextlib.closing(await channels.connect(context, workspace, "worker")) as channel:
        async with talking_to("worker", _HISTORY_SECONDS):
            await channel.call("store_history", {"name": name, "cwd": cwd})
            async for chunk in history:
                await channel.send(chunk)
            await channel.send(b"")
            await channel.result()
