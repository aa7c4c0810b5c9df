"""A template's start-up. Its parts are `install`, then each service, then `setup`."""

from typing import Annotated, Literal

from pydantic import Field

from onggi_schema.api.base import Line, SandboxPath, Shape

StartupState = Literal["waiting", "running", "done", "failed", "closed"]


class StartupRequest(Shape):
    cwd: SandboxPath | None = Field(
        None, description="Says that the files have arrived, and where the parts run. Kept once."
    )
    beside: Line = Field("", description="A session's name that no part's tab may take.")
    cols: Annotated[int, Field(ge=1, le=1000)] = 80
    rows: Annotated[int, Field(ge=1, le=1000)] = 24


class Startup(Shape):
    """The sandbox wrote all of this, so it may hold any text."""

    state: StartupState = Field("done", description="That of `part`, or `done` if none is left.")
    part: Line = Field("", description="The first that has failed, or else that is waited for.")
    message: Annotated[str, Field(max_length=1000)] = ""
    exit_code: Annotated[int, Field(ge=0, le=255)] = 0
    output: Annotated[str, Field(max_length=2**17)] = Field("", description="After a failure.")
