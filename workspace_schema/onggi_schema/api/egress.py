"""A workspace's egress policy as it is in force, and its grants."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from onggi_schema.api.base import Shape
from onggi_schema.egress_rules import parse_rule

PolicySource = Literal["template", "organization", "operator"]


def _normal_entry(text: str) -> str:
    return str(parse_rule(text))


Entry = Annotated[str, AfterValidator(_normal_entry)]


class Destination(Shape):
    entry: Entry = Field(description="As in `egressPolicy.allowed`.")


class Grant(Shape):
    entry: str
    warning: str = Field(description="Why it lets nothing through at present, or empty.")


class EgressRule(Shape):
    entry: str
    effect: Literal["deny", "allow", "ignored", "internal"] = Field(
        description="`ignored` is a grant while grants are off. "
        "`internal` is not public, yet may be allowed."
    )
    source: PolicySource | Literal["grant", "git-host", "model-host"]


class EgressInForce(Shape):
    deny_by_default: bool
    source: PolicySource = Field(description="Whose `egressPolicy` applies.")
    grants_enabled: bool
    rules: list[EgressRule]
