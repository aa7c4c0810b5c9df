"""The `broker` call: the certificates that programs trust, and the placeholders that they get.

All of it is kept in memory, as the volume may be full, and is sent again at each boot. The paths
never change, so a program that a running session starts later sees the newest certificates.
"""

import json
from pathlib import Path

from onggi_common.channel.calls import CallError, Channel
from onggi_common.channel.framing import Message
from onggi_common.home.files import replace_privately
from onggi_worker import authors, environment, git_logins
from onggi_worker.arguments import optional_text

# Debian and Arch, Fedora, Alpine.
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
)


async def broker(arguments: Message, _channel: Channel) -> Message:
    match arguments:
        case {
            "certificates": str(certificates),
            "variables": variables,
            "gitLogins": list(logins),
        } if environment.are_variables(variables):
            pass
        case _:
            raise CallError("invalid", "broker takes certificates, variables and gitLogins")
    try:
        _save(certificates, variables)
        gateway = {"endpoint": arguments.get("modelEndpoint", "")}
        replace_privately(Path(environment.MODEL_GATEWAY), json.dumps(gateway))
        git_logins.apply(logins)
    except OSError as error:
        raise CallError("failed", f"cannot save the placeholders: {error.strerror}") from error
    await authors.note_owner(optional_text(arguments, "owner"))
    return {}


def _save(certificates: str, variables: object) -> None:
    Path(environment.BROKERED).mkdir(exist_ok=True)
    replace_privately(Path(environment.OUR_CERTIFICATES), certificates)
    replace_privately(Path(environment.ALL_CERTIFICATES), f"{_system_bundle()}\n{certificates}")
    replace_privately(Path(environment.PLACEHOLDERS), json.dumps(variables))


def _system_bundle() -> str:
    found = next(filter(Path.is_file, map(Path, _SYSTEM_BUNDLES)), None)
    # Only its comments can be other than ASCII.
    return found.read_text("ascii", "ignore") if found else ""
