"""The routes under /v1/secrets. No reply or error message here ever includes a secret's value."""

import re
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, StringConstraints, model_validator

from onggi_schema.api.base import Shape
from onggi_schema.egress_rules import parse_rule

MAX_VALUE_LENGTH = 8192
MAX_HOSTS = 20

Kind = Literal["plain", "git", "model"]


def _value(value: SecretStr) -> SecretStr:
    text = value.get_secret_value()
    if not 0 < len(text) <= MAX_VALUE_LENGTH:
        raise ValueError(f"a secret has 1 to {MAX_VALUE_LENGTH} characters")
    # A line break would end the header that the value is put in, and start another.
    if not re.fullmatch(r"[ -~]+", text):
        raise ValueError("a secret goes in an HTTP header, so it is one line of printable ASCII")
    if text != text.strip():
        raise ValueError("a secret cannot start or end with a space; remove it")
    return value


def secret_host(text: str) -> str:
    """Normalises a secret's host to `host`, or to `host:port` if the port is not 443."""
    rule = parse_rule(re.sub(r"\.(?=(:[0-9]+)?$)", "", text.lower()))
    if rule.wildcard or (rule.network and rule.network.num_addresses > 1):
        raise ValueError(f"{text} is more than one host; name each that the secret may go to")
    host = str(rule.network[0] if rule.network else rule.domain)
    host = f"[{host}]" if ":" in host else host
    return host if rule.port in (None, 443) else f"{host}:{rule.port}"


def with_port(host: str) -> str:
    return host if re.search(r":[0-9]+$", host) else f"{host}:443"


SecretName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,299}$")]
SecretValue = Annotated[SecretStr, AfterValidator(_value)]
GitUser = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f\x7f-\x9f:]{1,255}$")]
Hosts = Annotated[
    list[Annotated[str, AfterValidator(secret_host)]],
    Field(max_length=MAX_HOSTS, description="Each `host` (port 443) or `host:port`."),
    AfterValidator(lambda hosts: sorted(set(hosts))),
]


class NewSecret(Shape):
    value: SecretValue
    hosts: Hosts
    kind: Kind = Field("plain", description="The hosts of `git` and `model` need no listing.")
    user: GitUser | None = Field(None, description="For `git`: the name to log in with.")
    in_environment: bool = Field(True, description="Whether `$NAME` holds the placeholder.")

    @model_validator(mode="after")
    def _git_has_a_user(self) -> Self:
        if (self.kind == "git") != (self.user is not None):
            raise ValueError("a git secret needs a user, and no other kind takes one")
        return self


class SecretPermission(Shape):
    hosts: Hosts = Field(description="The secret's hosts, as the user saw them when agreeing.")


class Secret(Shape):
    name: str
    hosts: list[str]
    kind: Kind
    user: str | None
    in_environment: bool
    placeholder: str
    workspace: str | None = Field(description="The id of its workspace; null if user-wide.")
    allowed_in: list[str] = Field(description="The workspaces that may use a user-wide secret.")
    updated_at: datetime
    problem: str = Field(description="Why no workspace gets it; empty if all is well.")


class Secrets(Shape):
    items: list[Secret]
