"""Tells whether a host's name, as it is written, means this machine. Nothing is resolved."""

from ipaddress import ip_address


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
