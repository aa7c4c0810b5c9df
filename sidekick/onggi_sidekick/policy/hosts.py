"""Normalises host names and addresses, and tells which addresses are public.

The ranges are listed here because `ipaddress.is_global` has changed between Python releases.
"""

import functools
import re
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

MAX_NAME_LENGTH = 253
_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*(?P<last>[a-z0-9_-]{1,63})")
_AUTHORITY = re.compile(
    r"(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<host>[^:]+))(?::(?P<port>[0-9]{0,5}))?"
)
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")

_MAPPED = IPv6Network("::ffff:0:0/96")
_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# These embed IPv4 in their last 32 bits: compatible, mapped, translated, NAT64 and local-use NAT64.
_ENDING_IN_IPV4 = [
    IPv6Network("::/96"),
    _MAPPED,
    IPv6Network("::ffff:0:0:0/96"),
    _NAT64,
    IPv6Network("64:ff9b:1::/48"),
]
_NOT_PUBLIC = [
    ip_network(text)
    for text in (
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",  # carrier-grade NAT
        "127.0.0.0/8",
        "168.63.129.16/32",  # Azure's host agent, which only looks public
        "169.254.0.0/16",  # link-local, with most clouds' metadata
        "172.16.0.0/12",
        "192.0.0.0/24",  # protocol assignments
        "192.0.2.0/24",  # documentation
        "192.88.99.0/24",  # 6to4 relays
        "192.168.0.0/16",
        "198.18.0.0/15",  # benchmarking, and our synthetic addresses
        "198.51.100.0/24",  # documentation
        "203.0.113.0/24",  # documentation
        "224.0.0.0/3",  # multicast, reserved and broadcast
        "2001::/23",  # protocol assignments, with Teredo
        "2001:db8::/32",  # documentation
        "3fff::/20",  # documentation
    )
]


def normal_name(text: str) -> str | None:
    """The name in lower case with no final dot, or None if it is not a host name."""
    if not text.isascii():  # The Kelvin sign would fold into "k".
        return None
    name = text.lower().removesuffix(".")
    match = _NAME.fullmatch(name) if len(name) <= MAX_NAME_LENGTH else None
    # getaddrinfo would read "2130706433" or "0x7f.1" as an address.
    return name if match and not _NUMBER.fullmatch(match["last"]) else None


def normal_address(address: Address) -> Address:
    """Converts an IPv4-mapped address to IPv4, which is how the kernel would dial it."""
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def normal_network(network: Network) -> Network:
    if isinstance(network, IPv6Network) and network.subnet_of(_MAPPED):
        return IPv4Network((network.network_address.packed[-4:], network.prefixlen - 96))
    return network


def forms(address: Address) -> list[Address]:
    """Returns the address, and each embedded IPv4 address that a packet sent to it may reach."""
    if isinstance(address, IPv4Address) or address.is_loopback or address.is_unspecified:
        return [address]
    if any(address in network for network in _ENDING_IN_IPV4):
        return [address, IPv4Address(address.packed[-4:])]
    if address.sixtofour:
        return [address, address.sixtofour]
    return [address, *(address.teredo or ())]


@functools.lru_cache(maxsize=64)
def in_public_range(address: Address) -> bool:
    """Checks this one form of an address. Callers must check each result of `forms`."""
    if address.version == 6 and address not in _GLOBAL_UNICAST and address not in _NAT64:
        return False
    return not any(address in network for network in _NOT_PUBLIC)


@functools.lru_cache(maxsize=8)  # The cache is small, because the client chooses each key's length.
def split_authority(text: str) -> tuple[str | Address, int | None] | None:
    """Parses `HOST[:PORT]` into a normalised host and a port. Returns None if it is malformed."""
    if not (found := _AUTHORITY.fullmatch(text)):
        return None
    port = int(found["port"]) if found["port"] else None
    if name := normal_name(found["host"] or ""):
        return name, port
    try:
        return normal_address(ip_address(found["host"] or found["ipv6"])), port
    except ValueError:
        return None


def host_and_port(host: str | Address, port: int) -> str:
    return f"[{host}]:{port}" if isinstance(host, IPv6Address) else f"{host}:{port}"


def as_entry(host: str | Address, port: int) -> str:
    """The entry of `allowed` that admits this destination and no other."""
    return f"{host}:{port}" if isinstance(host, str) else f"{host}/{host.max_prefixlen}:{port}"
