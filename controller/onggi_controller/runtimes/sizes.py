"""How big a workspace is: its own template, then each layer of defaults."""

from typing import Any

from onggi_controller.runtimes.interface import SandboxShape
from onggi_schema.quantities import to_bytes, to_millis

_BUILT_IN = {"cpu": "500m", "memory": "4Gi", "pvcSize": "20Gi"}


def shape_of(*specs: dict[str, Any]) -> SandboxShape:
    """Each size comes from the first of these templates that has it."""
    sizes = dict(_BUILT_IN)
    for spec in reversed(specs):
        sizes |= spec.get("resources", {})
    return SandboxShape(
        to_millis(sizes["cpu"]), to_bytes(sizes["memory"]), to_bytes(sizes["pvcSize"])
    )
