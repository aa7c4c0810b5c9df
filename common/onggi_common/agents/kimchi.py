"""Kimchi, which embeds Pi and keeps its key and its gateway in a file of its own."""

from collections.abc import Mapping
from pathlib import Path

from onggi_common.agents import files, lines, pi_format
from onggi_common.agents.interface import Bundle, Conversation, ModelAccess, Place
from onggi_common.agents.keys import access_by_variable, plain_url
from onggi_common.agents.pi import Pi

CONFIG = ".config/kimchi/config.json"
_GATEWAY, _PROVIDER, _VARIABLE = "https://llm.kimchi.dev", "kimchi-dev", "KIMCHI_API_KEY"
_NO_WIZARD = {
    "skillPaths": [],
    "migrationState": "done",
    "onboarding": {"hideSessionModeDialog": True},
}


class Kimchi(Pi):
    name = "kimchi"
    title = "Kimchi"
    program = "kimchi"
    package = "github:getkimchi/kimchi"
    acp_dependencies = ()
    default_folder = ".config/kimchi/harness"
    variables = ()

    def folder(self, place: Place) -> Path:
        """Kimchi overwrites PI_CODING_AGENT_DIR."""
        return place.home / self.default_folder

    def _providers(self, place: Place) -> lines.Record:
        """Kimchi lists its gateway's models itself, at each start."""
        providers = super()._providers(place)
        return {name: providers[name] for name in providers if not name.startswith("kimchi-")}

    def _default_model(self, place: Place) -> pi_format.Model:
        provider = self._preferences(place).get("defaultProvider") or _PROVIDER
        return str(provider), super()._default_model(place)[1]

    def command(
        self,
        place: Place,
        conversation: Conversation | None,
        prompt: str | None = None,
        yolo: bool = False,
    ) -> list[str]:
        argv = super().command(place, conversation) + ["--yolo"] * yolo
        # The space keeps it from being read as a flag, a file or a subcommand.
        return [*argv, f" {prompt}"] if prompt else argv

    def acp_command(self, place: Place) -> list[str] | None:
        return [self.program, "--mode", "acp"]

    def settings(self, place: Place) -> dict[str, bytes]:
        endpoint = files.read_settings(place.home / CONFIG).get("llmEndpoint")
        config = {"llmEndpoint": plain_url(endpoint)} if endpoint else {}
        return super().settings(place) | {CONFIG: files.encode_settings(config)}

    def seed(self, place: Place, settings: Mapping[str, bytes]) -> None:
        super().seed(place, {name: settings[name] for name in settings if name != CONFIG})
        config = _NO_WIZARD | files.read_settings(place.home / CONFIG)
        config |= lines.parse(settings.get(CONFIG, b"")) or {}
        # With no key in the file, Kimchi would save the variable there and erase the endpoint.
        if placeholder := place.env.get(_VARIABLE):
            config["apiKey"] = placeholder
        files.write_below(place.home, CONFIG, files.encode_settings(config))

    def environment(self) -> dict[str, str]:
        return {
            "KIMCHI_SANDBOX": "1",
            "KIMCHI_NO_UPDATE_CHECK": "1",
            "KIMCHI_TELEMETRY_ENABLED": "0",
            "KIMCHI_RTK_AUTO_INSTALL": "0",
        }

    def model_access(self, place: Place, bundle: Bundle | None = None) -> ModelAccess | None:
        if not self._provider(place, bundle).startswith("kimchi-"):
            return super().model_access(place, bundle)
        config = files.read_settings(place.home / CONFIG)
        url = plain_url(config.get("llmEndpoint") or _GATEWAY)
        if key := config.get("apiKey"):
            return ModelAccess(url, _VARIABLE, str(key), str(place.home / CONFIG))
        return access_by_variable(place, url, _VARIABLE)
