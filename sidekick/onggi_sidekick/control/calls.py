"""The calls that set the policy, check the fence probe and read the egress log."""

from collections.abc import Container

from onggi_common.channel.calls import CallError, Channel, Handler
from onggi_common.channel.framing import Message
from onggi_sidekick.capture.egress_log import EgressLog
from onggi_sidekick.policy.stored import StoredPolicy


def control_handlers(
    policy: StoredPolicy, nonces: Container[str], egress_log: EgressLog
) -> dict[str, Handler]:
    async def configure(arguments: Message, _: Channel) -> Message:
        try:
            policy.replace(arguments)
        except ValueError as error:
            raise CallError("invalid", str(error)) from error
        return {}

    async def proof(arguments: Message, _: Channel) -> Message:
        return {"seen": arguments.get("nonce") in nonces}

    async def log(arguments: Message, _: Channel) -> Message:
        match {"after": "", "wait": 0} | arguments:
            case {"limit": int(limit), "after": str(after), "wait": int(wait)} if limit >= 0:
                return {"entries": await egress_log.entries_after(limit, after, wait)}
        raise CallError("invalid", "limit must be a whole number, zero or more")

    return {"configure": configure, "proof": proof, "log": log}
