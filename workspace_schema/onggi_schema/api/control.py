"""The control routes of Kimchi's protocol."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from onggi_schema.api.base import Line, Shape
from onggi_schema.api.secrets import SecretValue
from onggi_schema.templates.template import Resources, Template


class KeyOwner(Shape):
    organization_id: str
    user_id: str


class Me(Shape):
    id: str
    username: str
    organization: str


def _trimmed(value: object) -> object:
    return (value.strip() or None) if isinstance(value, str) else value


class UpsertOptions(Shape):
    agent_api_key: Annotated[SecretValue | None, BeforeValidator(_trimmed)] = None
    git_token: Annotated[SecretValue | None, BeforeValidator(_trimmed)] = None


class Upsert(Shape):
    options: UpsertOptions | None = None
    description: Line | None = None
    spec: Template | None = None
    resources: Resources | None = None
    template_name: Line | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(each is not None for each in (self.spec, self.resources, self.template_name)) > 1:
            raise ValueError("give only one of spec, resources and templateName")
        return self


class WorkspaceRecord(Shape):
    id: str
    create_time: datetime
    description: str
    status: Literal["INITIALIZING", "ACTIVE", "SUSPENDED", "FAILED", "DELETING"]
    uri: str
    spec: dict[str, Any] | None
    resources: dict[str, str] | None


class WorkspaceRecords(Shape):
    items: list[WorkspaceRecord]
    next_page_cursor: str


class TokenRequest(Shape):
    workspace_id: Line
    read_only: bool = Field(False, description="For a token that can only watch.")


class Token(Shape):
    token: str
    expire_time: datetime
    guest: str | None = Field(None, description="The caller's name, if they are a guest.")
    wants_author: bool | None = Field(
        None, description="Whether the caller should `PUT` their `gitidentity`."
    )


class Usage(Shape):
    current_sandboxes: int
    current_cpu_millicores: int
    current_ram_bytes: int
    current_pvc_size_bytes: int
    max_sandboxes: int | None = None
    max_cpu_millicores: int | None = None
    max_ram_bytes: int | None = None
    max_pvc_size_bytes: int | None = None


class QuotaUsage(Shape):
    org_usage: Usage
    user_usage: Usage


class TemplateRecord(Shape):
    id: str
    name: str
    description: str
    spec: dict[str, Any]


class TemplateRecords(Shape):
    items: list[TemplateRecord]
    next_page_cursor: str
