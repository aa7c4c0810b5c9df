"""The base of all API shapes, which use camelCase on the wire and ignore unknown fields."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints
from pydantic.alias_generators import to_camel

# A line has no control characters, which neither a database nor a terminal treats as text.
Line = Annotated[str, StringConstraints(max_length=255, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]
SandboxPath = Annotated[str, StringConstraints(max_length=4096, pattern=r"^/[^\x00]*$")]

WORKSPACE_ID_PATTERN = r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"


class Shape(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class Empty(Shape):
    pass


class FieldViolation(Shape):
    field: str
    description: str


class Problem(Shape):
    message: str
    field_violations: list[FieldViolation]
