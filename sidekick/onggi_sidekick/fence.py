"""The fence: nftables rules that bend every TCP connection and DNS query to the capture sockets.

The sandbox's network namespace has only a loopback interface, so even without these rules nothing
could leave it. The sockets are bound inside and served from outside; whoever holds them keeps the
ports taken while the sidekick is down. Standard library only.
"""

import socket
import subprocess

TCP_CAPTURE_PORT = 15001
DNS_CAPTURE_PORT = 15053
DNS_PORT = 53

SIDEKICK_ADDRESS = "198.18.0.1"  # the sandbox's resolver, and the target of the fence probe
PROBE_PORT = 1

# What a program finds when it asks for "my address". They also satisfy AI_ADDRCONFIG.
_SANDBOX_IPV4 = "198.18.0.2"
_SANDBOX_IPV6 = "fd6f:6e67:6769::2"


class FenceError(OSError):
    """The kernel or a tool refused a part of the fence."""


def ruleset() -> str:
    own_ipv4 = f"ip daddr {{ 127.0.0.0/8, {_SANDBOX_IPV4} }}"
    own_ipv6 = f"ip6 daddr {{ ::1, {_SANDBOX_IPV6} }}"
    return f"""
table inet onggi {{
  chain capture {{
    type nat hook output priority -100;
    udp dport {DNS_PORT} redirect to :{DNS_CAPTURE_PORT}
    tcp dport {DNS_PORT} redirect to :{TCP_CAPTURE_PORT}
    {own_ipv4} return
    {own_ipv6} return
    meta l4proto tcp redirect to :{TCP_CAPTURE_PORT}
  }}
  chain refuse {{
    type filter hook output priority 0; policy drop;
    ct status dnat accept
    tcp dport {TCP_CAPTURE_PORT} reject with tcp reset
    udp dport {DNS_CAPTURE_PORT} reject
    {own_ipv4} accept
    {own_ipv6} accept
    ct state related accept
    reject
  }}
}}
"""


def raise_local_fence() -> list[socket.socket]:
    """Fence the new, empty network namespace that the caller is root in."""
    _feed(
        ["ip", "-batch", "-"],
        "link set lo up\n"
        f"address add {_SANDBOX_IPV4}/32 dev lo\n"
        f"route add local 0.0.0.0/0 dev lo src {_SANDBOX_IPV4}\n",
    )
    sockets = _capture_sockets(socket.AF_INET, "127.0.0.1")
    if _has_ipv6():
        _feed(
            ["ip", "-6", "-batch", "-"],
            f"address add {_SANDBOX_IPV6}/128 dev lo nodad\n"
            f"route add local ::/0 dev lo src {_SANDBOX_IPV6}\n",
        )
        sockets += _capture_sockets(socket.AF_INET6, "::1")
    _feed(["nft", "--file", "-"], ruleset())
    return sockets


def _has_ipv6() -> bool:
    try:
        with socket.socket(socket.AF_INET6) as trial:
            trial.bind(("::1", 0))
    except OSError:
        return False
    return True


def _capture_sockets(family: socket.AddressFamily, address: str) -> list[socket.socket]:
    # No SO_REUSEADDR: on UDP it would let the workload bind the same port and take the queries.
    connections = socket.socket(family, socket.SOCK_STREAM)
    connections.bind((address, TCP_CAPTURE_PORT))
    connections.listen(socket.SOMAXCONN)
    queries = socket.socket(family, socket.SOCK_DGRAM)
    queries.bind((address, DNS_CAPTURE_PORT))
    return [connections, queries]


def _feed(command: list[str], script: str) -> None:
    done = subprocess.run(command, input=script, capture_output=True, text=True)
    if done.returncode:
        raise FenceError(f"{command[0]} could not set up the fence: {done.stderr.strip()}")
