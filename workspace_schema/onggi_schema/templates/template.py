"""The workspace template: what `kimchi_workspace.yaml` holds, and the API's `spec`.

The docstrings and descriptions here are what an editor shows, through the JSON Schema.
"""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from onggi_schema import quantities
from onggi_schema.egress_rules import parse_rule
from onggi_schema.templates.fields import (
    FEW_SERVICES,
    SERVICES_SCHEMA,
    Command,
    Commands,
    Cores,
    Dependencies,
    Flag,
    Image,
    Packages,
    Rules,
    ServiceName,
    Size,
    Variables,
)


class _Section(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, serialize_by_alias=True, extra="forbid")


class Resources(_Section):
    """The workspace's size. What is left out takes the organization's default."""

    cpu: Cores = Field(None, description='Cores to reserve, such as "2" or "750m". Not a cap.')
    memory: Size = Field(None, description='Memory to reserve, and its cap, such as "4Gi".')
    pvc_size: Size = Field(None, description='The size of the home volume, such as "20Gi".')

    def to_spec(self) -> dict[str, str]:
        spec = {}
        if self.cpu:
            spec["cpu"] = quantities.from_millis(quantities.to_millis(self.cpu))
        for name, size in (("memory", self.memory), ("pvcSize", self.pvc_size)):
            if size:
                spec[name] = quantities.from_bytes(quantities.to_bytes(size))
        return spec


class EgressPolicy(_Section):
    """Where the workspace may connect. Without this section, the operator's default applies."""

    deny_by_default: Flag = Field(True, description="Refuse whatever neither list names.")
    allowed: Rules = Field(
        [], description="Domains (`*.` may lead) and CIDRs, with optional :port."
    )
    denied: Rules = Field([], description="Written like `allowed`, and always wins over it.")

    def to_spec(self) -> dict[str, Any]:
        spec: dict[str, Any] = {"denyByDefault": self.deny_by_default}
        for name, rules in (("allowed", self.allowed), ("denied", self.denied)):
            if rules:
                spec[name] = sorted({str(parse_rule(rule)) for rule in rules})
        return spec


class Service(_Section):
    """A program that runs whenever the workspace does, and is restarted if it ends."""

    run: Command = Field(description="A shell command that stays in the foreground.")
    ready: Command = Field("", description="A shell command that succeeds once it is of use.")


_EMPTY_WHEN_NULL = BeforeValidator(
    lambda value: {} if value is None else value, json_schema_input_type=Resources | None
)


class Template(_Section):
    """What a new workspace is made with."""

    model_config = ConfigDict(extra="ignore")

    resources: Annotated[Resources, _EMPTY_WHEN_NULL] = Field(default_factory=Resources)
    image: Image = Field(None, description="A glibc Linux image, for the workspace's own system.")
    packages: Packages = Field(None, description="System packages. `[]` asks for a system too.")
    dependencies: Dependencies = Field([], description="Tools, each [registry:]tool[@version].")
    egress_policy: EgressPolicy | None = None
    env: Variables = Field({}, description="Variables for your programs. Plain text; no secrets.")
    install: Commands = Field([], description="Shell commands, run once the files have arrived.")
    services: Annotated[dict[ServiceName, Service], FEW_SERVICES] = Field(
        {},
        description="Started after `install`, and at each wake.",
        json_schema_extra=SERVICES_SCHEMA,
    )
    setup: Commands = Field([], description="Shell commands, run once the services are ready.")

    def to_spec(self) -> dict[str, Any]:
        """Returns normalised JSON with no unset parts, so that equivalent templates are equal."""
        spec = {
            "resources": self.resources.to_spec(),
            "image": self.image,
            # Order matters: one tool may install the next.
            "dependencies": list(self.dependencies),
            "egressPolicy": self.egress_policy and self.egress_policy.to_spec(),
            "env": dict(self.env),
            "install": list(self.install),
            "services": {
                name: each.model_dump(exclude_defaults=True) for name, each in self.services.items()
            },
            "setup": list(self.setup),
        }
        packages = {} if self.packages is None else {"packages": sorted(self.packages)}
        return {name: section for name, section in spec.items() if section} | packages
