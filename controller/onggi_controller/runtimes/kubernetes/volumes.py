"""Lists the volume claims with their workspaces, and reads a quota's refusal of a claim."""

import re

from onggi_controller.runtimes.interface import Volume
from onggi_controller.runtimes.kubernetes.api import Api
from onggi_controller.runtimes.kubernetes.manifests import (
    EMPTY_LABEL,
    RESTORES_LABEL,
    SANDBOX_LABEL,
    SELECTOR,
    WORKSPACE_LABEL,
)
from onggi_controller.runtimes.kubernetes.settings import read_settings
from onggi_schema.quantities import to_bytes

_EXCEEDED = re.compile(r"exceeded quota: \S+, requested: (\S+), used: (\S+), limited: (\S+)")


async def list_claims(api: Api) -> list[Volume]:
    claims = await api.search("persistentvolumeclaims", labelSelector=SELECTOR)
    return [
        Volume(
            each["labels"][SANDBOX_LABEL],
            each["labels"].get(WORKSPACE_LABEL, ""),
            each["labels"].get(EMPTY_LABEL) == "true",
            int(each["labels"].get(RESTORES_LABEL, 0)),
        )
        for each in (claim["metadata"] for claim in claims["items"])
        if "deletionTimestamp" not in each
    ]


async def connect_and_list_claims() -> list[Volume]:
    api = await Api.connect(read_settings().namespace)
    try:
        return await list_claims(api)
    finally:
        await api.close()


def lacking_bytes(refusal: str) -> int | None:
    """The bytes by which a claim exceeded a ResourceQuota. None if deleting claims cannot help."""
    if not (found := _EXCEEDED.search(refusal)):
        return None
    requested, used, limited = (
        {name: to_bytes(amount) for name, amount in re.findall(r"([^,=]+)=([^,]+)", part)}
        for part in found.groups()
    )
    if any(requested[name] > most for name, most in limited.items()):
        return None
    sizes = [name for name in limited if name.endswith("requests.storage")]
    return max((used[name] + requested[name] - limited[name] for name in sizes), default=0)
