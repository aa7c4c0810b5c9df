"""The packages that speak ACP for an agent, as additions to a new workspace's template.

Only there are they installed in the install window. Later they would need the workspace's egress
policy to list their registry, which by default it does not.
"""

from collections.abc import Mapping
from typing import Any

from onggi_common.agents import registry
from onggi_common.agents.interface import Adapter


def with_translator(spec: Mapping[str, Any], adapter: Adapter) -> dict[str, Any]:
    """A version that the template names stands."""
    listed = spec.get("dependencies", [])
    for wanted in adapter.acp_dependencies[:1]:
        package = wanted.rpartition("@")[0]
        if not any(package in (each, each.rpartition("@")[0]) for each in listed):
            return {**spec, "dependencies": [*listed, wanted]}
    return dict(spec)


def is_made_from(made: Mapping[str, Any], template: Mapping[str, Any]) -> bool:
    return made == template or any(
        made == with_translator(template, each) for each in registry.adapters()
    )
