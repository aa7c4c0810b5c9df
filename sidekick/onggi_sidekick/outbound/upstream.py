"""Connects to a host: judges its name, resolves it, and dials only addresses that pass too."""

import socket

from onggi_sidekick.net.dialer import dial, look_up
from onggi_sidekick.net.own_addresses import is_own
from onggi_sidekick.outbound.plain_http import PlainHttp
from onggi_sidekick.outbound.via_proxy import reach_via_proxy
from onggi_sidekick.policy.decision import Reason, decide, object_to_address
from onggi_sidekick.policy.hosts import Address
from onggi_sidekick.policy.rules import Policy


async def reach(
    policy: Policy, host: str | Address, port: int, plain: PlainHttp | None = None
) -> tuple[Reason, socket.socket | None]:
    reason = decide(policy, host, port, is_own)
    if not reason.allowed:
        return reason, None
    if policy.company_proxy:
        outcome = await reach_via_proxy(policy.company_proxy, policy, host, port, plain)
        return (outcome, None) if isinstance(outcome, Reason) else (reason, outcome)
    addresses = await look_up(host) if isinstance(host, str) else [host]
    objections = {each: object_to_address(policy, host, each, port, is_own) for each in addresses}
    checked = [address for address, objection in objections.items() if objection is None]
    if not checked:
        return next(filter(None, objections.values()), Reason.UNRESOLVED), None
    upstream = await dial(checked, port)
    return (reason if upstream else Reason.UNREACHABLE), upstream
