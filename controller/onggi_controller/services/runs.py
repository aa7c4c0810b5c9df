"""Starts, resumes, cancels and watches runs.

Each start or resume is called a leg. A leg is stored before its sandbox is called, so the run is
mirrored even if the controller dies right after the call.
"""

import time
from collections.abc import Callable, Sequence

from onggi_common.channel.framing import Message
from onggi_controller.errors import ConflictError, NotFoundError, RefusedError, UnavailableError
from onggi_controller.sandbox import run_reports
from onggi_controller.sandbox.calls import UnansweredError, call, talking_to
from onggi_controller.services import authors, channels
from onggi_controller.services.context import Context
from onggi_controller.services.workspaces import make_ready
from onggi_controller.store import runs, workspaces
from onggi_controller.store.tables import Run, User, Workspace
from onggi_controller.tasks import wait_at_most
from onggi_schema.api.runs import UNCOUNTED, NewRun, Resumption

_LAUNCH_SECONDS = 60.0
_EXPECTED_SECONDS = _LAUNCH_SECONDS + 10
_CANCEL_SECONDS = 20.0
_POLL_SECONDS = 1.0  # polling notices what another replica or the reconciler has done
# The server acts on these options itself. The worker gets all the others.
_SERVER_OPTIONS = {"model_hosts", "remove"}


async def start(
    context: Context, run_id: str, user: User, workspace: Workspace, wanted: NewRun
) -> Run:
    await make_ready(context, workspace)
    run = await context.store.write(runs.add, run_id, user.id, wanted, _EXPECTED_SECONDS)
    if not (run.expected_until and run.leg == 1):
        return run
    launch = run.options.model_dump(by_alias=True, exclude=_SERVER_OPTIONS)
    return await _launch(context, run, None, user, "start_run", launch)


async def resume(context: Context, before: Run, user: User, wanted: Resumption) -> Run:
    if wanted.tokens and (before.options.command or before.options.description):
        raise RefusedError(UNCOUNTED)
    await make_ready(context, await _its_workspace(context, before, "it cannot be resumed"))
    run = await context.store.write(runs.reopen, before.id, user.id, _EXPECTED_SECONDS)
    launch = wanted.model_dump(by_alias=True)
    return await _launch(context, run, before, user, "resume_run", launch)


async def _launch(
    context: Context,
    run: Run,
    before: Run | None,
    user: User,
    operation: str,
    arguments: Message,
) -> Run:
    store = context.store
    workspace = await store.read(workspaces.get, run.workspace_id)
    arguments = arguments | {"id": run.id, "guest": authors.guest_name(workspace, user)}
    try:
        async with talking_to("worker", _LAUNCH_SECONDS):
            # This also waits until the sidekick allows the run's model hosts.
            await channels.call(context, workspace, "worker", operation, arguments, _LAUNCH_SECONDS)
    except UnansweredError:
        raise  # the call may have arrived, which the run mirror finds out
    except RefusedError:
        await store.write(runs.take_back, run, before)
        context.reconciler.nudge(workspace.sandbox_id)
        raise
    else:
        return await store.write(runs.arrived, run)
    finally:
        context.run_mirror.follow(run.id)


async def cancel(context: Context, run: Run) -> Run:
    """Returns the run once its end is stored, or as it is after a time limit."""
    run, _ = await watch(context, run, _CANCEL_SECONDS, lambda it: not it.expected_until)
    if run.status != "running":
        return run
    workspace = await context.store.read(workspaces.get, run.workspace_id)
    if workspace.status != "ready":
        raise UnavailableError(f"the run's workspace is {workspace.status}; try again")
    await call(context.runtime, workspace.sandbox_id, "worker", "cancel_run", {"id": run.id})
    return (await watch(context, run, _CANCEL_SECONDS, lambda it: it.leg != run.leg))[0]


async def watch(
    context: Context,
    run: Run,
    seconds: float,
    enough: Callable[[Run], bool],
    offset: int | None = None,
) -> tuple[Run, Sequence[str]]:
    """Waits until `enough` holds, the run ends or time is up.

    Returns it, with events from `offset`.
    """
    deadline = time.monotonic() + seconds
    if run.following:
        context.run_mirror.follow(run.id)
    while True:
        news = context.run_mirror.news(run.id)
        run, lines = await context.store.read(runs.log, run.id, offset)
        remaining = deadline - time.monotonic()
        if enough(run) or run.status != "running" or remaining <= 0:
            return run, lines
        await wait_at_most(news, min(remaining, _POLL_SECONDS))


async def patch(context: Context, run: Run) -> bytes:
    """Returns the patch that was stored at the run's end, or else asks the sandbox for it."""
    if not run.following and (stored := await context.store.read(runs.patch, run.id)) is not None:
        return stored
    try:
        workspace = await _its_workspace(context, run, "no patch was stored")
        workspace = await make_ready(context, workspace)
        context.run_mirror.follow(run.id)
        return (
            await run_reports.fetch_patch(context.runtime, workspace.sandbox_id, run.id)
        ).content
    except RefusedError:
        # It may have ended just now, and removed its workspace.
        if (await context.store.read(runs.get, run.id)).removed:
            return await context.store.read(runs.patch, run.id) or b""
        raise


async def _its_workspace(context: Context, run: Run, consequence: str) -> Workspace:
    try:
        return await context.store.read(workspaces.kept, run.workspace_id)
    except NotFoundError:
        raise ConflictError(f"the run's workspace was deleted, and {consequence}") from None
