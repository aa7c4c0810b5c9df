"""The grammar of one egress entry: a domain or a network, with an optional port.

Regular expressions decide what is accepted, and the JSON Schema uses the same ones, so an editor
and Onggi cannot disagree. The sidekick imports this, so it uses only the standard library.
"""

import ipaddress
import re
from dataclasses import dataclass

MAX_DOMAIN_LENGTH = 253

_PORT = "6553[0-5]|655[0-2][0-9]|65[0-4][0-9]{2}|6[0-4][0-9]{3}|[1-5][0-9]{4}|[1-9][0-9]{0,3}"
_LABEL = "[a-z0-9_](?:[a-z0-9_-]{0,61}[a-z0-9_])?"
# Resolvers read a name that ends in a number (127.1, 0x7f000001) as an address.
_DOMAIN = rf"(?:\*\.)?(?:{_LABEL}\.)*(?!(?:[0-9]+|0x[0-9a-f]*)(?![a-z0-9_-])){_LABEL}"
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_IPV4 = rf"(?:{_OCTET}\.){{3}}{_OCTET}"
_IPV4_PREFIX = "/(?:3[0-2]|[12]?[0-9])"
_IPV6_PREFIX = "/(?:12[0-8]|1[01][0-9]|[1-9]?[0-9])"


def _ipv6_pattern() -> str:
    """Matches eight groups, or at most seven around one `::`. The last two may be in IPv4 form."""
    group = "[0-9a-fA-F]{1,4}"
    last_two = f"(?:{group}:{group}|{_IPV4})"
    endings = ["", group, *(f"(?:{group}:){{{count}}}{last_two}" for count in range(6))]
    forms = [f"(?:{group}:){{6}}{last_two}", f"::{endings[7]}"]
    forms += [f"(?:(?:{group}:){{0,{6 - n}}}{group})?::{endings[n]}" for n in range(7)]
    return f"(?:{'|'.join(forms)})"


# Each form is one way to write a rule. Its first group is the target, and its second the port.
_IPV6 = _ipv6_pattern()
_OPTIONAL_PORT = f"(?::({_PORT}))?"
_DOMAIN_FORM = f"({_DOMAIN}){_OPTIONAL_PORT}"
_NETWORK_FORMS = (
    f"({_IPV4}(?:{_IPV4_PREFIX})?){_OPTIONAL_PORT}",
    # A port needs the prefix length before it, or it would read as the address's last group.
    f"({_IPV6}(?:{_IPV6_PREFIX}|(?!:))){_OPTIONAL_PORT}",
    rf"\[({_IPV6}(?:{_IPV6_PREFIX})?)\]{_OPTIONAL_PORT}",
)
PATTERN = "|".join((_DOMAIN_FORM, *_NETWORK_FORMS))


class RuleError(ValueError):
    pass


@dataclass(frozen=True)
class Rule:
    """A rule has either a domain or a network. With `wildcard`, it matches the subdomains."""

    domain: str | None
    wildcard: bool
    network: ipaddress.IPv4Network | ipaddress.IPv6Network | None
    port: int | None

    def __str__(self) -> str:
        target = f"*.{self.domain}" if self.wildcard else str(self.domain or self.network)
        return f"{target}:{self.port}" if self.port else target

    def includes(self, other: "Rule") -> bool:
        """Whether this rule matches everything that `other` matches."""
        if self.port not in (None, other.port):
            return False
        if self.network and other.network:
            return other.network[0] in self.network and other.network[-1] in self.network
        if self.wildcard and (other.domain or "").endswith(f".{self.domain}"):
            return True
        return (self.domain, self.wildcard) == (other.domain, other.wildcard)


def parse_rule(text: str) -> Rule:
    if len(text) > len("*.") + MAX_DOMAIN_LENGTH + len(":65535"):
        raise RuleError(f"an entry of {len(text)} characters is too long for a domain or a CIDR")
    if rule := _match(text):
        return rule
    raise RuleError(f"{text!r} is not a domain or a CIDR: {_advice(text)}")


def _match(text: str) -> Rule | None:
    if found := re.fullmatch(_DOMAIN_FORM, text):
        domain = found[1].removeprefix("*.")
        if len(domain) > MAX_DOMAIN_LENGTH:
            return None
        return Rule(domain, domain != found[1], None, int(found[2]) if found[2] else None)
    for form in _NETWORK_FORMS:
        if found := re.fullmatch(form, text):
            network = ipaddress.ip_network(found[1], strict=False)
            return Rule(None, False, network, int(found[2]) if found[2] else None)
    return None


def _advice(text: str) -> str:
    tidied = text.strip().lower().rstrip(".")
    if _match(tidied):
        return f"write it as {tidied!r}"
    if "://" in text:
        return "give the host alone, with no scheme or path, as in example.com:443"
    if not text.isascii():
        return "write an international name in its xn-- form"
    if text == "*":
        return "to allow every host, set denyByDefault to false"
    if "*" in text.removeprefix("*."):
        return "a wildcard can only lead, as in *.example.com"
    if re.search("[:.]", text) and _match(text.rpartition(":")[0]):
        return "a port is one number from 1 to 65535"
    return "write it like example.com, *.example.com:443, 192.0.2.0/24 or 2001:db8::/32:443"
