"""The paging parameters of listings."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import Depends, Query

from onggi_controller.api.access import Caller, TheLifecycle
from onggi_controller.store import workspaces
from onggi_controller.store.tables import Workspace

MAX_PAGE = 200


async def _page(
    caller: Caller,
    lifecycle: TheLifecycle,
    limit: Annotated[int, Query(alias="page.limit", ge=0)] = MAX_PAGE,
    cursor: Annotated[str, Query(alias="page.cursor", pattern=r"^[0-9]{0,9}$")] = "",
) -> tuple[Sequence[Workspace], str]:
    size = min(limit or MAX_PAGE, MAX_PAGE)
    return await lifecycle.store.read(workspaces.page, caller.user_id, int(cursor or 0), size)


WorkspacePage = Annotated[tuple[Sequence[Workspace], str], Depends(_page)]
