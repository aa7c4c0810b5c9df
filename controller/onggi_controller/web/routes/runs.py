"""The routes under /v1/runs. Access follows the workspace, but a guest controls only their own."""

import json
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from pydantic import AfterValidator

from onggi_controller.services.runs import cancel, patch, resume, start, watch
from onggi_controller.store import runs, tables, workspaces
from onggi_controller.web.auth.access import Caller, ControlledRun, TheContext, UsedRun, WatchedRun
from onggi_controller.web.routes.pagination import MAX_PAGE, Limit, NumberCursor
from onggi_schema.api.base import WORKSPACE_ID_PATTERN, Empty
from onggi_schema.api.runs import NewRun, Resumption, Run, RunEvents, Runs
from onggi_schema.tags import MAX_TAGS, parse_tag

_LISTED_PROMPT = 200

router = APIRouter(prefix="/v1", tags=["Onggi"])


def _tag(text: str) -> str:
    parse_tag(text)
    return text


TagFilter = Annotated[
    list[Annotated[str, AfterValidator(_tag)]],
    Query(default_factory=list, max_length=MAX_TAGS, description="`key:value`; all must match."),
]


@router.get("/runs")
async def list_runs(
    caller: Caller,
    context: TheContext,
    tag: TagFilter,
    workspace: Annotated[str | None, Query(pattern=WORKSPACE_ID_PATTERN)] = None,
    limit: Limit = MAX_PAGE,
    cursor: NumberCursor = "",
) -> Runs:
    tags = [parse_tag(each) for each in tag]
    rows, cursor = await context.store.read(
        runs.page, caller.user_id, workspace, tags, int(cursor or 0), limit
    )
    items = [_describe(row) for row in rows]
    for item in items:
        item.prompt = item.prompt[:_LISTED_PROMPT]
    return Runs(items=items, next_page_cursor=cursor)


@router.put("/runs/{run_id}")
async def start_run(
    run_id: Annotated[str, Path(pattern=WORKSPACE_ID_PATTERN)],
    wanted: NewRun,
    caller: Caller,
    context: TheContext,
) -> Run:
    """The client chooses the id, so that it can repeat the request."""
    store = context.store
    if await store.read(runs.claimed, run_id, caller.user_id):
        known, _ = await store.read(runs.reached, run_id, caller.user_id)
        if not known.expected_until:
            return _describe(known)
    workspace, _ = await store.read(workspaces.reached, wanted.workspace, caller.user_id, "guest")
    return _describe(await start(context, run_id, caller.user, workspace, wanted))


@router.get("/runs/{ref}")
async def get_run(run: WatchedRun) -> Run:
    return _describe(run)


@router.delete("/runs/{ref}")
async def delete_run(run: ControlledRun, context: TheContext) -> Empty:
    """Deletes the run's task, log and patch. It still counts in usage, and its workspace stays."""
    await context.store.write(runs.erase, run.id)
    return Empty()


@router.get("/runs/{ref}/events")
async def read_events(
    run: WatchedRun,
    context: TheContext,
    offset: Annotated[int, Query(ge=0, description="How many events to pass over.")] = 0,
    wait: Annotated[float, Query(ge=0, le=25, description="Seconds to wait for one.")] = 0,
) -> RunEvents:
    run, lines = await watch(context, run, wait, lambda it: it.events > offset, offset)
    events = [json.loads(line) for line in lines]
    return RunEvents(events=events, next=offset + len(events), run=_describe(run))


@router.get("/runs/{ref}/patch", response_class=Response)
async def read_patch(run: UsedRun, context: TheContext) -> Response:
    """Everything that changed since the run began, for `git apply`."""
    content = await patch(context, run)
    return Response(content, media_type="application/octet-stream")


@router.post("/runs/{ref}:cancel")
async def cancel_run(run: ControlledRun, context: TheContext) -> Run:
    return _describe(await cancel(context, run))


@router.post("/runs/{ref}:resume")
async def resume_run(
    run: ControlledRun, caller: Caller, context: TheContext, wanted: Resumption | None = None
) -> Run:
    """Limits are counted from the resume. A limit that is left out keeps its value."""
    return _describe(await resume(context, run, caller.user, wanted or Resumption()))


def _describe(row: tables.Run) -> Run:
    # A column wins over an option of the same name: `tokens` is then what was used, not the limit.
    columns = {name: getattr(row, name) for name in Run.model_fields if hasattr(row, name)}
    related = {"workspace": row.workspace_id, "tags": {tag.key: tag.value for tag in row.tags}}
    return Run.model_validate(row.request | columns | related)
