"""The controller's calls about questions and grants."""

import asyncio

from onggi_common.channel.calls import CallError, Channel, Handler
from onggi_common.channel.framing import Message
from onggi_schema.egress_rules import Rule, RuleError, parse_rule
from onggi_sidekick.capture.questions import Questions
from onggi_sidekick.net.dialer import look_up
from onggi_sidekick.net.own_addresses import is_own
from onggi_sidekick.policy.decision import Reason, object_to_address
from onggi_sidekick.policy.hosts import Address, normal_network
from onggi_sidekick.policy.rules import Policy
from onggi_sidekick.policy.stored import StoredPolicy

_RESOLVE_SECONDS = 2


def question_handlers(policy: StoredPolicy, questions: Questions) -> dict[str, Handler]:
    async def stream(_: Message, channel: Channel) -> None:
        """Streams the open questions. The owner counts as attached until the channel closes."""
        with questions.watched() as changed:
            closed = asyncio.create_task(channel.reader.read(1))
            closed.add_done_callback(lambda _: changed.set())
            try:
                await channel.reply({})
                while not closed.done():
                    changed.clear()
                    await channel.send({"type": "questions", "questions": questions.pending()})
                    await changed.wait()
            finally:
                if not closed.cancel():
                    closed.exception()  # Retrieve the error, since a reset counts as a close.

    async def decline(arguments: Message, _: Channel) -> Message:
        questions.decline(str(arguments.get("entry")))
        return {}

    async def obstacle(arguments: Message, _: Channel) -> Message:
        try:
            rule = parse_rule(str(arguments.get("entry")))
        except RuleError as error:
            raise CallError("invalid", str(error)) from error
        return {"reason": policy.current and await find_obstacle(policy.current, rule)}

    return {"questions": stream, "decline": decline, "obstacle": obstacle}


async def find_obstacle(policy: Policy, granted: Rule) -> Reason | None:
    """Returns why every address of a grant would still be refused, or None. It dials nothing."""
    addresses: list[Address] = []
    if granted.network:
        network = normal_network(granted.network)
        addresses = [network[0], network[network.num_addresses // 2], network[-1]]
        opened = [rule.network[0] for rule in policy.internal if rule.network]
        addresses += [address for address in opened if address in network]
    elif granted.domain and not granted.wildcard:
        addresses = await look_up(granted.domain, _RESOLVE_SECONDS)
    port = granted.port or 0  # No rule names port 0, so only rules for all ports match it.
    objections = [
        object_to_address(policy, granted.domain or each, each, port, is_own) for each in addresses
    ]
    return objections[-1] if objections and all(objections) else None
