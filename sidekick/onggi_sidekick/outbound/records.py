"""Fetches SRV and TXT records from the server's resolver, for names that the policy allows.

The query is made afresh from the lower-case name, so nothing else of the sandbox's leaves in it. A
template is untrusted, so the records of an internal name also need the operator's consent.
"""

import asyncio
from collections.abc import Callable

import dns.asyncresolver
import dns.exception
import dns.name
import dns.rcode
import dns.rdata
import dns.rdatatype
import dns.resolver
from dns.rdtypes.IN.SRV import SRV

from onggi_sidekick.fence import DNS_PORT
from onggi_sidekick.net.dialer import look_up
from onggi_sidekick.net.own_addresses import is_own
from onggi_sidekick.policy.company_proxy import is_local_name
from onggi_sidekick.policy.decision import Reason, decide_on_any_port, object_to_address
from onggi_sidekick.policy.hosts import normal_name
from onggi_sidekick.policy.look_ups import decide_look_up
from onggi_sidekick.policy.rules import Policy

MAX_LOOK_UPS = 32
# A stub resolver gives up after 5 s. This also ends before `look_up` would, which reports its own
# time-out as a name with no address.
LOOK_UP_SECONDS = 4
_MAX_TARGETS = 64

Found = tuple[dns.rcode.Rcode, list[dns.rdata.Rdata]]


class Records:
    def __init__(self, record: Callable[[str, int, Reason], None]) -> None:
        self._record = record
        self._running = 0

    async def find(self, policy: Policy | None, name: str, kind: dns.rdatatype.RdataType) -> Found:
        """Logs the decision under port 53, and returns the reply's code and records."""
        host, reason = name, Reason.NOT_CONFIGURED
        found: Found = dns.rcode.REFUSED, []
        if policy:
            host, reason = decide_look_up(policy, name, kind.name)
        if reason.allowed and self._running >= MAX_LOOK_UPS:
            reason, found = Reason.TOO_MANY_CONNECTIONS, (dns.rcode.SERVFAIL, [])
        elif policy and reason.allowed:
            self._running += 1
            try:
                async with asyncio.timeout(LOOK_UP_SECONDS):
                    outcome = await self._fetch(policy, host, name, kind)
                reason, found = (
                    (outcome, found) if isinstance(outcome, Reason) else (reason, outcome)
                )
            except dns.resolver.NXDOMAIN:
                found = dns.rcode.NXDOMAIN, []
            except (dns.exception.DNSException, OSError, RuntimeError, ValueError):
                # The last two mean that we are out of threads, or that resolv.conf is malformed.
                reason, found = Reason.UNRESOLVED, (dns.rcode.SERVFAIL, [])
            finally:
                self._running -= 1
        self._record(host, DNS_PORT, reason)
        return found

    async def _fetch(
        self, policy: Policy, host: str, name: str, kind: dns.rdatatype.RdataType
    ) -> Found | Reason:
        resolver = dns.asyncresolver.Resolver()  # This reads resolv.conf, which may have changed.
        zones = tuple(f".{_text(each)}" for each in resolver.search or [resolver.domain])
        if objection := await _object_to(policy, host, DNS_PORT, zones):
            return objection
        answer = await resolver.resolve(f"{name}.", kind, raise_on_no_answer=False)
        alias = _text(answer.canonical_name)
        is_alias = alias != name and not _is_opened(policy, host)  # It may lead into the cluster.
        if is_alias and (objection := await _object_to(policy, alias, DNS_PORT, zones)):
            return objection
        records = list(answer.rrset or ())
        if kind == dns.rdatatype.SRV:
            records = sorted(records, key=lambda each: each.priority)[:_MAX_TARGETS]
            shown = await asyncio.gather(*(self._may_show(policy, each, zones) for each in records))
            records = [each for each, is_shown in zip(records, shown, strict=True) if is_shown]
        return dns.rcode.NOERROR, records

    async def _may_show(self, policy: Policy, record: SRV, zones: tuple[str, ...]) -> bool:
        if record.target == dns.name.root:  # This says that there is no such service.
            return True
        if not (target := normal_name(record.target.to_text())):
            return False
        if objection := await _object_to(policy, target, record.port, zones):
            self._record(target, record.port, objection)
        return not objection


async def _object_to(policy: Policy, name: str, port: int, zones: tuple[str, ...]) -> Reason | None:
    """Judges a name by its addresses. One that has none, or is not allowed, goes by its ending.

    `zones` are the server's search domains, which include a cluster's.
    """
    is_allowed = normal_name(name) and decide_on_any_port(policy, name).allowed
    if addresses := await look_up(name) if is_allowed else []:
        objections = [object_to_address(policy, name, each, port, is_own) for each in addresses]
        return objections[0] if all(objections) else None
    is_internal = is_local_name(name) or f".{name}".endswith(zones)
    return Reason.INTERNAL_ADDRESS if is_internal and not _is_opened(policy, name) else None


def _is_opened(policy: Policy, name: str) -> bool:
    return any(rule.domain == name for rule in policy.internal)


def _text(name: dns.name.Name) -> str:
    return name.to_text(omit_final_dot=True).lower()
