"""Adds the package that speaks ACP for an agent to a new workspace's template.

Only a template's packages are installed during the install window. A later install would need the
egress policy to allow the registry, which by default it does not.
"""

from collections.abc import Mapping
from typing import Any

from onggi_common.agents import registry
from onggi_common.agents.interface import Adapter


def with_translator(spec: Mapping[str, Any], adapter: Adapter) -> dict[str, Any]:
    """If the template already names a version of the package, that version is kept."""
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
