"""The `broker` call, which delivers the certificates to trust and the secrets' placeholders.

They are kept in memory, since the volume may be full, and are sent again at each boot. Their paths
never change, so a program that an old session starts later sees the newest certificates.
"""

import json
from pathlib import Path

from onggi_common.channel.calls import CallError, Channel
from onggi_common.channel.framing import Message
from onggi_common.home.files import replace_privately
from onggi_worker.arguments import optional_text
from onggi_worker.git import authors, logins
from onggi_worker.system import environment, trust


async def broker(arguments: Message, _channel: Channel) -> Message:
    match arguments:
        case {
            "certificates": str(certificates),
            "variables": variables,
            "gitLogins": list(git_logins),
        } if environment.are_variables(variables):
            pass
        case _:
            raise CallError("invalid", "broker takes certificates, variables and gitLogins")
    try:
        public = trust.save(certificates)
        replace_privately(Path(environment.PLACEHOLDERS), json.dumps(variables))
        gateway = {"endpoint": arguments.get("modelEndpoint", "")}
        replace_privately(Path(environment.MODEL_GATEWAY), json.dumps(gateway))
        logins.apply(git_logins)
    except OSError as error:
        raise CallError("failed", f"cannot save the placeholders: {error.strerror}") from error
    await authors.note_owner(optional_text(arguments, "owner"))
    return {"publicAuthorities": public}
