"""The operator's settings for pods, from ONGGI_KUBERNETES_* variables; lists and maps are JSON."""

from typing import Any, Literal

from pydantic import IPvAnyNetwork, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from onggi_controller.errors import SetupError

_PREFIX = "ONGGI_KUBERNETES_"


class KubernetesSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True)

    namespace: str
    # This image runs the user's programs, and may come from anyone.
    image: str
    # This image runs everything that holds a capability or a key, so it is always Onggi's own.
    sidekick_image: str
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    pull_secrets: list[str] = []
    storage_class: str | None = None
    runtime_class: str | None = None
    node_selector: dict[str, str] = {}
    tolerations: list[dict[str, Any]] = []
    annotations: dict[str, str] = {}
    # The DNS name of the controller's Service, whose addresses never open to a workspace.
    service: str | None = None
    closed: list[IPvAnyNetwork] = []


def read_settings() -> KubernetesSettings:
    try:
        return KubernetesSettings()
    except SettingsError as error:
        raise SetupError(f"{_PREFIX}*: {error}; lists and maps are written as JSON") from None
    except ValidationError as error:
        problems = (
            f"{_PREFIX}{str(each['loc'][0]).upper()}: {each['msg']}" for each in error.errors()
        )
        raise SetupError("\n".join(problems)) from None
