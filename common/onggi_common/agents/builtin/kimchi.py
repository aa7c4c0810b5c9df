"""Kimchi, which embeds Pi and keeps its key and its gateway in a file of its own."""

from collections.abc import Mapping
from pathlib import Path

from onggi_common.agents import files, lines
from onggi_common.agents.builtin.pi import session_file
from onggi_common.agents.builtin.pi.adapter import Pi
from onggi_common.agents.interface import (
    AgentError,
    Bundle,
    Conversation,
    ModelAccess,
    Place,
    TurnEvents,
)
from onggi_common.agents.keys import access_by_variable, plain_url

CONFIG = ".config/kimchi/config.json"
_PROVIDER, _VARIABLE = "kimchi-dev", "KIMCHI_API_KEY"
_GATEWAYS = {"us": "https://llm.kimchi.dev", "eu": "https://llm.eu.kimchi.dev"}
# The settings that choose the gateway, and the variables that override them.
_ROUTING = {
    "region": "KIMCHI_REGION",
    "selfHostedUrl": "KIMCHI_SELF_HOSTED_URL",
    "llmEndpoint": "KIMCHI_BASE_URL",
}
_NO_WIZARD = {
    "skillPaths": [],
    "migrationState": "done",
    "onboarding": {"hideSessionModeDialog": True},
}


def _routing(place: Place) -> dict[str, str]:
    config = files.read_settings(place.home / CONFIG)
    chosen = {
        name: place.env.get(variable) or config.get(name) for name, variable in _ROUTING.items()
    }
    return {name: plain_url(value) for name, value in chosen.items() if value}


def _gateway(place: Place) -> str:
    """Returns the gateway's URL. An unknown region is an error, so no key goes to the wrong one."""
    routing = _routing(place)
    region = routing.get("region", "us")
    if url := routing.get("llmEndpoint") or _GATEWAYS.get(region):
        return url
    if region == "self-hosted" and "selfHostedUrl" in routing:
        return f"{routing['selfHostedUrl'].rstrip('/')}/llm"
    raise AgentError(
        f"The gateway of Kimchi's region {region!r:.40} is unknown. Run `kimchi login`, or set "
        f"`llmEndpoint` in {place.home / CONFIG}."
    )


class _Events(TurnEvents):
    folder = "/tmp/kimchi"

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._in_turn: bool | None = None
        self._subagents = 0

    @property
    def working(self) -> bool | None:
        return self._subagents > 0 or self._in_turn

    def read(self, event: object) -> None:
        match event:
            case {"type": "agent_start" | "tool_execution_start"}:
                self._in_turn = True
            case {"type": "agent_end"}:
                self._in_turn = False
            case {"type": "subagents:started"}:
                self._subagents += 1
            case {"type": "subagents:completed" | "subagents:failed"}:
                self._subagents = max(self._subagents - 1, 0)
            case {"type": "session_shutdown"}:
                self._in_turn, self._subagents = False, 0


class Kimchi(Pi):
    name = "kimchi"
    title = "Kimchi"
    program = "kimchi"
    package = "github:getkimchi/kimchi"
    acp_dependencies = ()
    default_folder = ".config/kimchi/harness"
    folder_variables = ("PI_CODING_AGENT_SESSION_DIR",)
    home_variable = None
    secret_files = (
        *(".kimchi/config.json", ".kimchi/auth.json"),
        *(".kimchi/mcp.json", ".kimchi/mcp-oauth/"),
    )
    runnable_settings = (".kimchi",)

    def folder(self, place: Place) -> Path:
        """Ignores PI_CODING_AGENT_DIR, which Kimchi overwrites."""
        return place.home / self.default_folder

    def user_secret_files(self, place: Place) -> dict[Path, tuple[str, ...]]:
        config = place.home / CONFIG
        return super().user_secret_files(place) | {config.parent: (config.name,)}

    def _providers(self, place: Place) -> lines.Record:
        """Leaves out Kimchi's own providers, which it lists again at each start."""
        providers = super()._providers(place)
        return {name: providers[name] for name in providers if not name.startswith("kimchi-")}

    def _default_model(self, place: Place) -> session_file.Model:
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
        # The space keeps the prompt from being read as a flag, a file or a subcommand.
        return [*argv, f" {prompt}"] if prompt else argv

    def acp_command(self, place: Place) -> list[str] | None:
        return [self.program, "--mode", "acp"]

    def settings(self, place: Place) -> dict[str, bytes]:
        return super().settings(place) | {CONFIG: files.encode_settings(_routing(place))}

    def seed(self, place: Place, settings: Mapping[str, bytes]) -> None:
        super().seed(place, {name: settings[name] for name in settings if name != CONFIG})
        config = _NO_WIZARD | files.read_settings(place.home / CONFIG)
        if CONFIG in settings:
            config = {name: config[name] for name in config if name not in _ROUTING}
            config |= lines.parse(settings[CONFIG]) or {}
        # With no key in the file, Kimchi would save the variable there and erase the endpoint.
        if placeholder := place.env.get(_VARIABLE):
            config["apiKey"] = placeholder
        files.write_below(place.home, CONFIG, files.encode_settings(config))

    def refresh(self, place: Place, gateway: str) -> None:
        unset = gateway and "llmEndpoint" not in files.read_settings(place.home / CONFIG)
        # Any config that `seed` is given replaces the choice of gateway, even an empty one.
        config = files.encode_settings({"llmEndpoint": gateway})
        self.seed(place, {CONFIG: config} if unset else {})

    def turn_events(self) -> TurnEvents | None:
        return _Events()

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
        url = _gateway(place)
        if key := files.read_settings(place.home / CONFIG).get("apiKey"):
            return ModelAccess(url, _VARIABLE, str(key), str(place.home / CONFIG))
        return access_by_variable(place, url, _VARIABLE)
