"""Creates, wakes, hibernates, archives and deletes workspaces.

Each function changes the desired state in the store, and then nudges the reconciler, which does the
work in the runtime.
"""

import contextlib
from dataclasses import asdict

from onggi_controller.errors import (
    NoRoomError,
    RefusedError,
    UnavailableError,
    WorkspaceFaultError,
)
from onggi_controller.runtimes import images
from onggi_controller.runtimes.sizes import shape_of
from onggi_controller.services.context import Context
from onggi_controller.store import (
    activity,
    forks,
    organizations,
    snapshot_attempts,
    snapshots,
    trash,
    workspaces,
)
from onggi_controller.store.tables import User, Workspace
from onggi_schema.api.native import NewWorkspace
from onggi_schema.templates.template import Template


def _is_up(workspace: Workspace) -> bool:
    return workspace.status == "ready" and workspace.settled


async def create(
    context: Context, workspace_id: str, owner: User, wanted: NewWorkspace, *, unique_name: bool
) -> Workspace:
    context.refuse_if_stopping()
    await context.trash_purger.make_room()
    if refusal := await context.runtime.refusal():
        raise NoRoomError(refusal)
    if wanted.from_snapshot or wanted.from_workspace:
        workspace = await _fork(context, workspace_id, owner, wanted)
    else:
        workspace = await _create_empty(context, workspace_id, owner, wanted, unique_name)
    context.reconciler.nudge(workspace.sandbox_id)
    await context.trash_purger.destroy_purged()
    if workspace.has_volume:
        await context.warm_pool.replenish()
    return workspace


async def _fork(
    context: Context, workspace_id: str, owner: User, wanted: NewWorkspace
) -> Workspace:
    context.refuse_if_unable_to_pack()
    defaults = context.settings.defaults.to_spec()
    fork = await context.store.write(
        forks.create, workspace_id, owner.id, wanted, defaults, context.vault
    )
    await context.packer.adopt()
    return fork


async def _create_empty(
    context: Context, workspace_id: str, owner: User, wanted: NewWorkspace, unique_name: bool
) -> Workspace:
    spec = (wanted.spec or Template()).to_spec()
    if name := wanted.template_name:
        spec = (await context.store.read(organizations.template, owner.organization_id, name)).spec
    if refusal := images.refusal(spec, context.settings):
        raise RefusedError(refusal)
    shape = shape_of(spec, owner.organization.defaults, context.settings.defaults.to_spec())
    workspace = Workspace(
        id=workspace_id,
        name=wanted.name,
        directory=wanted.directory,
        spec=spec,
        tags=wanted.tags,
        agent_dependencies=list(wanted.agent_dependencies),
        **asdict(shape),
    )
    return await context.store.write(
        workspaces.create, owner.id, workspace, unique_name=unique_name
    )


async def wake(context: Context, workspace: Workspace, seconds: float) -> Workspace:
    """Starts a workspace that sleeps or has failed, and waits up to `seconds` for the outcome."""
    if _is_up(workspace):
        noted = activity.was_just_used(workspace, context.settings.idle_timeout)
        if not (noted or context.stopping.is_set()):
            with contextlib.suppress(UnavailableError):  # a full disk must lock nobody out
                workspace = await context.store.write(activity.use, workspace.id)
        if _is_up(workspace):
            return workspace
    context.refuse_if_stopping()
    if workspace.restore_from and workspace.observed != "starting":
        await context.store.write(forks.retry, workspace.id)
        await context.packer.adopt()
    workspace = await context.store.write(activity.use, workspace.id)
    context.reconciler.nudge(workspace.sandbox_id)
    return await context.reconciler.settled(workspace, seconds)


async def hibernate(context: Context, workspace: Workspace, reason: str) -> Workspace:
    """Requests a stop, and does not wait for it."""
    workspace = await context.store.write(workspaces.hibernate, workspace.id, reason)
    context.reconciler.nudge(workspace.sandbox_id)
    return workspace


async def archive(
    context: Context, workspace: Workspace, *, if_generation: int | None = None
) -> Workspace:
    """Requests that a snapshot replace the workspace's volume, and does not wait for that."""
    context.refuse_if_unable_to_pack()
    workspace = await context.store.write(snapshots.archive, workspace.id, if_generation)
    context.reconciler.nudge(workspace.sandbox_id)
    await context.packer.adopt()
    return workspace


async def make_ready(context: Context, workspace: Workspace) -> Workspace:
    """Wakes the workspace and returns its current row. An archived one gets a new sandbox id."""
    longest = 3 * context.settings.start_timeout + 2 * context.settings.install_timeout
    workspace = await wake(context, workspace, longest)
    if workspace.status == "failed":
        raise WorkspaceFaultError(f"the workspace failed to start: {workspace.message}")
    if not _is_up(workspace):
        raise UnavailableError(f"the workspace is {workspace.status}; try again")
    return workspace


async def move_to_trash(
    context: Context, workspace_id: str, user_id: str, *, disposable: bool = False
) -> Workspace | None:
    """Waits a limited time for it to stop. Returns it, unless it was purged at once."""
    workspace = await context.store.write(trash.put, workspace_id, user_id, disposable=disposable)
    await context.trash_purger.expire()
    await context.trash_purger.wait_for(workspace)
    await context.trash_purger.make_room()
    return await context.store.read(trash.find, workspace_id, user_id)


async def purge_now(
    context: Context, workspace_id: str, user_id: str, *, only_unused: bool
) -> None:
    """Has the workspace destroyed, and waits a limited time for that."""
    await context.trash_purger.wait_for(
        await context.store.write(trash.purge, workspace_id, user_id, only_unused=only_unused)
    )
    await context.store.scrub()


async def hibernate_all(context: Context) -> None:
    """Hibernates every workspace for `onggi down`. From here on the controller starts nothing."""
    context.stopping.set()
    await context.warm_pool.empty()
    await context.store.write(
        snapshot_attempts.fail_all, "the controller was stopped by `onggi down`"
    )
    await context.store.write(workspaces.hibernate_all, "Stopped by `onggi down`.")
    if not await context.reconciler.sweep(context.settings.start_timeout):
        context.stopping.clear()
        raise UnavailableError("some workspaces did not stop; the controller's log says why")
