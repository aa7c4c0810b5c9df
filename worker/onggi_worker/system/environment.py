"""The environments of a sandbox's programs.

The user's programs get the installed tools, the operator's mirrors and the template's `env`, which
are all kept on the volume. Our own programs (clones, transfers and installs) never get `env`,
because it comes from a repository.
"""

import json
import os

from onggi_common.sandbox import BASE_PROGRAMS
from onggi_worker.system import own_system

# Programs inherit these from the worker. Its other variables are only for its own interpreter.
_INHERITED = ("HOME", "KIMCHI_SANDBOX", "LANG", "LOGNAME", "PATH", "SHELL", "USER")
_OUR_COMMANDS = os.path.join(os.path.dirname(os.path.dirname(__file__)), "tools", "bin")

# These paths are relative to the home. The first four each hold a JSON object of variables.
TEMPLATE_VARIABLES = ".local/state/onggi/env.v1.json"
MIRROR_VARIABLES = ".local/state/onggi/mirrors.v1.json"
TOOL_VARIABLES = ".local/state/onggi/tools.v1.json"
ADDED_FOLDERS = ".local/state/onggi/path.v1.json"  # Its names only keep them in order.
LAUNCHERS = ".local/state/onggi/bin"

# The `broker` call writes these. They are in memory, since the volume may be full and /tmp gets
# cleaned.
BROKERED = "/dev/shm/.onggi"
PLACEHOLDERS = f"{BROKERED}/placeholders.v1.json"
MODEL_GATEWAY = f"{BROKERED}/gateway.v1.json"
ALL_CERTIFICATES = f"{BROKERED}/ca-bundle.pem"
JAVA_CERTIFICATES = f"{BROKERED}/ca-bundle.jks"
# The first is for OpenSSL, Go and Rust, and so for Python's ssl, httpx, uv and mise.
_BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NODE_EXTRA_CA_CERTS",  # Node has a list of its own, which lacks a CA that the system adds.
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
)


def in_home(path: str) -> str:
    return os.path.join(os.environ["HOME"], path)


def git_settings_path() -> str:
    return f"{BROKERED}/gitconfig"


def model_endpoint() -> str:
    """Returns the URL of the operator's model gateway, or "" to use Kimchi's own."""
    return _saved(MODEL_GATEWAY).get("endpoint", "")


def plain_environment() -> dict[str, str]:
    """Our programs use the base's git and rsync, since an image's may be old, or be removed."""
    plain = _common()
    return plain | {"PATH": f"{BASE_PROGRAMS}:{plain['PATH']}"} if own_system.is_in_use() else plain


def _common() -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return inherited | _trust() | {"GIT_CONFIG_SYSTEM": git_settings_path()}


def _trust() -> dict[str, str]:
    if not os.path.exists(ALL_CERTIFICATES):
        return {}  # Naming a missing file would make programs trust nothing.
    return dict.fromkeys(_BUNDLE_VARIABLES, ALL_CERTIFICATES)


def install_environment() -> dict[str, str]:
    return _with_tools(_saved(MIRROR_VARIABLES))


def user_environment() -> dict[str, str]:
    return _with_tools(_saved(MIRROR_VARIABLES) | _saved(TEMPLATE_VARIABLES) | _saved(PLACEHOLDERS))


def added_folders() -> list[str]:
    """Gives those that `onggi-path` has added, the latest first."""
    return list(_saved(ADDED_FOLDERS).values())


def tool_variables() -> dict[str, str]:
    return _saved(TOOL_VARIABLES)


def tool_folders(tools: dict[str, str]) -> list[str]:
    return [*added_folders(), *filter(None, tools.get("PATH", "").split(":"))]


def _with_tools(variables: dict[str, str]) -> dict[str, str]:
    common, tools, image = _common(), tool_variables(), _usable(own_system.image_variables())
    users, _, systems = common.get("PATH", "").partition(":")
    listable = (each for each in tool_folders(tools) if ":" not in each)
    folders = [_OUR_COMMANDS, in_home(LAUNCHERS), *listable, users, image.get("PATH")]
    folders += [systems, *_postgresql_folders()]
    chosen = image | tools | variables | common | {"PATH": ":".join(filter(None, folders))}
    if os.path.exists(JAVA_CERTIFICATES):
        # A `cafile` in any npmrc would hide our CA. A project that needs its own can set this.
        chosen.setdefault("NPM_CONFIG_CAFILE", ALL_CERTIFICATES)
        # No other setting reaches every Java. The user's options come later, and so win.
        trust = f"-Djavax.net.ssl.trustStore={JAVA_CERTIFICATES}"
        chosen["JAVA_TOOL_OPTIONS"] = f"{trust} {chosen.get('JAVA_TOOL_OPTIONS', '')}".strip()
    return chosen


def _postgresql_folders() -> list[str]:
    """Debian keeps `initdb`, `pg_ctl` and `postgres` off PATH."""
    try:
        versions = sorted(os.listdir(top := "/usr/lib/postgresql"), reverse=True)
    except OSError:
        return []
    return [f"{top}/{each}/bin" for each in versions]


def are_variables(value: object) -> bool:
    """Whether this is a mapping that can be a program's environment."""
    try:
        return isinstance(value, dict) and all(
            name and "=" not in name and b"\0" not in os.fsencode(name + text)
            for name, text in value.items()
        )
    except (TypeError, UnicodeEncodeError):
        return False


def _saved(path: str) -> dict[str, str]:
    # A damaged file must not keep the owner from getting a shell to repair it.
    try:
        with open(in_home(path), "rb") as file:
            return _usable(json.load(file))
    except (OSError, ValueError):
        return {}


def _usable(saved: object) -> dict[str, str]:
    return dict(saved) if isinstance(saved, dict) and are_variables(saved) else {}
