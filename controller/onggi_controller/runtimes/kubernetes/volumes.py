"""Which claims there are, and whose work each holds, known without the store."""

from onggi_controller.runtimes.interface import Volume
from onggi_controller.runtimes.kubernetes.api import Api
from onggi_controller.runtimes.kubernetes.manifests import (
    EMPTY_LABEL,
    SANDBOX_LABEL,
    SELECTOR,
    WORKSPACE_LABEL,
)


async def list_claims(api: Api) -> list[Volume]:
    claims = await api.search("persistentvolumeclaims", labelSelector=SELECTOR)
    return [
        Volume(
            each["labels"][SANDBOX_LABEL],
            each["labels"].get(WORKSPACE_LABEL, ""),
            each["labels"].get(EMPTY_LABEL) == "true",
        )
        for each in (claim["metadata"] for claim in claims["items"])
        if "deletionTimestamp" not in each
    ]
