"""Which image a workspace's system is made from, and whether the operator allows it."""

import shutil
from typing import Any

from onggi_common.sandbox import SYSTEM_PATH
from onggi_controller.runtimes.registry import runtime_kind
from onggi_controller.settings import Settings
from onggi_schema.images import registry_of, repository_of

# Debian with the compilers, libraries and tools that most builds expect.
_LOCAL_DEFAULT = "buildpack-deps:trixie"


def image_for(spec: dict[str, Any], settings: Settings) -> str | None:
    """Gives a name, or the path of an archive. With None, the runtime's own system is used."""
    if image := spec.get("image"):
        return str(image)
    if runtime_kind(settings).has_own_system:
        return settings.default_image
    return (settings.default_image or _LOCAL_DEFAULT) if "packages" in spec else None


def refusal(spec: dict[str, Any], settings: Settings) -> str | None:
    """Says why the template's image cannot be had, as far as that shows without fetching it."""
    if not (image := image_for(spec, settings)) or image.startswith("/"):
        return None
    listed = any(_covers(entry, image) for entry in settings.image_registries)
    if not (listed or image == image_for({"packages": []}, settings)):
        return (
            f"{image} is not from a registry that this server allows; "
            "its operator lists those in ONGGI_IMAGE_REGISTRIES"
        )
    # A pod has the skopeo of Onggi's image.
    if runtime_kind(settings).on_this_machine and not shutil.which("skopeo", path=SYSTEM_PATH):
        return f"the server needs skopeo to fetch {image}; install it, as in `apt install skopeo`"
    return None


def login_for(image: str, settings: Settings) -> str:
    """The longest entry wins."""
    entries = sorted(each for each in settings.image_logins if _covers(each, image))
    return settings.image_logins[entries[-1]].get_secret_value() if entries else ""


def _covers(entry: str, image: str) -> bool:
    if entry == "*":
        return True
    if not registry_of(image):
        return entry == "default"
    return f"{repository_of(image)}/".startswith(f"{entry}/")
