"""The paging parameters of listings."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated

from fastapi import Depends, Query
from pydantic import AfterValidator

from onggi_controller.store import workspaces
from onggi_controller.store.tables import Workspace
from onggi_controller.web.auth.access import Caller, TheContext

MAX_PAGE = 200

Limit = Annotated[
    int, Query(alias="page.limit", ge=0), AfterValidator(lambda n: min(n or MAX_PAGE, MAX_PAGE))
]
Cursor = Annotated[str, Query(alias="page.cursor", pattern=r"^[0-9a-f-]{0,36}$")]


NumberCursor = Annotated[str, Query(alias="page.cursor", pattern=r"^[0-9]{0,9}$")]
Page = tuple[Sequence[Workspace], str]


def _page(*, shared_too: bool) -> Callable[..., Awaitable[Page]]:
    async def read(
        caller: Caller,
        context: TheContext,
        limit: Limit = MAX_PAGE,
        cursor: NumberCursor = "",
    ) -> Page:
        return await context.store.read(
            workspaces.page, caller.user_id, int(cursor or 0), limit, shared_too=shared_too
        )

    return read


WorkspacePage = Annotated[Page, Depends(_page(shared_too=True))]
OwnedPage = Annotated[Page, Depends(_page(shared_too=False))]
