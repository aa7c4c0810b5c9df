"""Reads the sandbox's DNS queries, and writes their replies. Addresses are synthetic.

No query is ever forwarded. One for SRV or TXT records is handed back, to be judged and fetched.
"""

import contextlib
from dataclasses import dataclass

import dns.exception
import dns.flags
import dns.message
import dns.name
import dns.opcode
import dns.rcode
import dns.rdata
import dns.rdataclass
import dns.rdatatype
import dns.rrset

from onggi_sidekick.policy.hosts import normal_name
from onggi_sidekick.policy.synthetic_addresses import SyntheticAddresses

_TTL_SECONDS = 30
_LOOPBACK = {dns.rdatatype.A: "127.0.0.1", dns.rdatatype.AAAA: "::1"}
_FETCHED = (dns.rdatatype.SRV, dns.rdatatype.TXT)
_PLAIN_DATAGRAM_BYTES, _LARGEST_DATAGRAM_BYTES, _LARGEST_REPLY_BYTES = 512, 1232, 65535


@dataclass(frozen=True)
class RecordQuery:
    name: str
    kind: dns.rdatatype.RdataType
    _query: dns.message.Message

    def reply(self, code: dns.rcode.Rcode, records: list[dns.rdata.Rdata], *, tcp: bool) -> bytes:
        """A reply that does not fit is marked as truncated, and the client asks again over TCP."""
        response = dns.message.make_response(
            self._query, recursion_available=True, our_payload=_LARGEST_DATAGRAM_BYTES, pad=0
        )
        response.set_rcode(code)
        if records:
            owner = self._query.question[0].name
            response.answer.append(dns.rrset.from_rdata_list(owner, _TTL_SECONDS, records))
        room = min(max(self._query.payload, _PLAIN_DATAGRAM_BYTES), _LARGEST_DATAGRAM_BYTES)
        return response.to_wire(
            max_size=_LARGEST_REPLY_BYTES if tcp else room, prefer_truncation=True
        )


def answer_query(wire: bytes, names: SyntheticAddresses) -> bytes | RecordQuery | None:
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
    question = query.question[0]
    # `to_text` escapes a dot or a control byte inside a label, so `normal_name` rejects those.
    name = normal_name(question.name.to_text()) if question.rdclass == dns.rdataclass.IN else None
    if name and question.rdtype in _FETCHED and not _is_localhost(name):
        return RecordQuery(name, question.rdtype, _with_edns(query, wire))
    response = dns.message.make_response(query, recursion_available=True)
    code, address = _look_up(name, question.rdtype, names)
    response.set_rcode(code)
    if address:
        response.answer.append(
            dns.rrset.from_text(question.name, _TTL_SECONDS, "IN", question.rdtype, address)
        )
    return response.to_wire()


def _with_edns(query: dns.message.Message, wire: bytes) -> dns.message.Message:
    """Reads the query's one further record, if it has one, which says how large a reply may be."""
    if wire[6:12] == b"\0\0\0\0\0\1":
        with contextlib.suppress(dns.exception.DNSException):
            return dns.message.from_wire(wire)
    return query


def _is_localhost(name: str) -> bool:
    return name.rpartition(".")[2] == "localhost"


def _look_up(
    name: str | None, kind: dns.rdatatype.RdataType, names: SyntheticAddresses
) -> tuple[dns.rcode.Rcode, str | None]:
    if name is None:
        return dns.rcode.NXDOMAIN, None
    if _is_localhost(name):
        return dns.rcode.NOERROR, _LOOPBACK.get(kind)
    if kind != dns.rdatatype.A:
        return dns.rcode.NOERROR, None
    if address := names.address_for(name):
        return dns.rcode.NOERROR, str(address)
    return dns.rcode.REFUSED, None
