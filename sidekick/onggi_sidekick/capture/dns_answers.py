"""Answers the sandbox's DNS queries with synthetic addresses. No query is ever forwarded."""

import dns.exception
import dns.flags
import dns.message
import dns.name
import dns.opcode
import dns.rcode
import dns.rdataclass
import dns.rdatatype
import dns.rrset

from onggi_sidekick.policy.hosts import normal_name
from onggi_sidekick.policy.synthetic_addresses import SyntheticAddresses

_TTL_SECONDS = 30
_LOOPBACK = {dns.rdatatype.A: "127.0.0.1", dns.rdatatype.AAAA: "::1"}


def answer_query(wire: bytes, names: SyntheticAddresses) -> bytes | None:
    """Returns the reply, or None if `wire` is not a query with exactly one question."""
    # Check the count before parsing, since one datagram can hold thousands of questions.
    if wire[4:6] != b"\0\1":
        return None
    try:
        query = dns.message.from_wire(wire, question_only=True)
    except dns.exception.DNSException:
        return None
    if query.flags & dns.flags.QR or query.opcode() != dns.opcode.QUERY:
        return None
    response = dns.message.make_response(query, recursion_available=True)
    question = query.question[0]
    code, address = _look_up(question, names)
    response.set_rcode(code)
    if address:
        response.answer.append(
            dns.rrset.from_text(question.name, _TTL_SECONDS, "IN", question.rdtype, address)
        )
    return response.to_wire()


def _look_up(
    question: dns.rrset.RRset, names: SyntheticAddresses
) -> tuple[dns.rcode.Rcode, str | None]:
    # `to_text` escapes a dot or a control byte inside a label, so `normal_name` rejects those.
    name = normal_name(question.name.to_text())
    if name is None or question.rdclass != dns.rdataclass.IN:
        return dns.rcode.NXDOMAIN, None
    if name.rpartition(".")[2] == "localhost":
        return dns.rcode.NOERROR, _LOOPBACK.get(question.rdtype)
    if question.rdtype != dns.rdatatype.A:
        return dns.rcode.NOERROR, None
    if address := names.address_for(name):
        return dns.rcode.NOERROR, str(address)
    return dns.rcode.REFUSED, None
