"""The metadata that a snapshot holds beside the files. It never includes a secret or a grant."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from onggi_common.sandbox import SANDBOX_HOME
from onggi_controller.errors import RefusedError
from onggi_controller.store.sessions import startup_part
from onggi_controller.store.tables import Session, Workspace
from onggi_schema.api.base import Line, SandboxPath
from onggi_schema.api.native import Id
from onggi_schema.api.sessions import SESSION_NAME_PATTERN, SessionRequest
from onggi_schema.templates.template import Template

_MAX_IMPORTED_SESSIONS = 256
_Time = Annotated[float, Field(ge=0, le=2**35)]


class Tab(BaseModel, from_attributes=True):
    name: Annotated[str, Field(pattern=SESSION_NAME_PATTERN)]
    request: SessionRequest
    exit_code: Annotated[int, Field(ge=-(2**31), lt=2**31)] | None
    out_of_memory: bool
    agent_running: bool | None
    started_at: _Time
    last_activity_at: _Time
    finished_at: _Time | None


class Contents(BaseModel):
    workspace_id: Id
    workspace_name: Line
    template: dict[str, Any]
    directory: SandboxPath | None
    sessions: list[Tab]


def contents_of(workspace: Workspace, sessions: Sequence[Session]) -> Contents:
    return Contents(
        workspace_id=workspace.id,
        workspace_name=workspace.name,
        template=workspace.spec,
        directory=workspace.directory,
        # A fork opens the tabs of the template's start-up for itself.
        sessions=[Tab.model_validate(each) for each in sessions if not startup_part(each)],
    )


def imported(metadata: object) -> Contents:
    """Validates an imported snapshot's metadata as strictly as a request, since it is untrusted."""
    try:
        contents = Contents.model_validate(metadata)
        contents.template = Template.model_validate(contents.template).to_spec()
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise RefusedError(
            f"the snapshot's description is malformed at {where[:200]!r}: {first['msg']}"
        ) from None
    names = [tab.name for tab in contents.sessions]
    if len(names) > _MAX_IMPORTED_SESSIONS or len(set(names)) != len(names):
        raise RefusedError(
            f"a snapshot may have {_MAX_IMPORTED_SESSIONS} sessions, each with a name of its own"
        )
    for tab in contents.sessions:
        # These would open hosts that the template, which its new owner can read, does not list.
        tab.request.model_hosts, tab.request.details = [], None
        tab.request.cwd = tab.request.cwd or SANDBOX_HOME
    return contents
