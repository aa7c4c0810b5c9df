"""The fence: nftables rules that redirect every TCP connection and DNS query to the sidekick.

A local sandbox's network namespace has only a loopback interface, so nothing could leave it even
without these rules. The capture sockets are bound inside the namespace and served from outside. The
supervisor holds them, which keeps the ports taken while the sidekick is down. `pod.fence` builds on
the same rules. This module imports only the standard library.
"""

import socket
import subprocess
from collections.abc import Sequence

TCP_CAPTURE_PORT = 15001
DNS_CAPTURE_PORT = 15053
DNS_PORT = 53

SIDEKICK_ADDRESS = "198.18.0.1"  # The sandbox's resolver, and the target of the fence probe.
PROBE_PORT = 1

# A program that asks for its own address gets these. They also satisfy AI_ADDRCONFIG.
_SANDBOX_IPV4 = "198.18.0.2"
_SANDBOX_IPV6 = "fd6f:6e67:6769::2"


class FenceError(OSError):
    """The kernel or a tool refused a part of the fence."""


def ruleset(addresses: Sequence[str] = (), spared: str = "") -> str:
    """Returns the rules. `addresses` also count as the sandbox's own; `spared` leads each chain."""
    own = {"127.0.0.0/8", "::1", _SANDBOX_IPV4, _SANDBOX_IPV6, *addresses}
    return f"""
define own_ipv4 = {{ {", ".join(each for each in own if ":" not in each)} }}
define own_ipv6 = {{ {", ".join(each for each in own if ":" in each)} }}
table inet onggi {{
  chain capture {{
    type nat hook output priority -100;
    {spared}
    udp dport {DNS_PORT} redirect to :{DNS_CAPTURE_PORT}
    tcp dport {DNS_PORT} redirect to :{TCP_CAPTURE_PORT}
    ip daddr $own_ipv4 return
    ip6 daddr $own_ipv6 return
    meta l4proto tcp redirect to :{TCP_CAPTURE_PORT}
  }}
  chain refuse {{
    type filter hook output priority 0; policy drop;
    {spared}
    ct status dnat accept
    tcp dport {TCP_CAPTURE_PORT} reject with tcp reset
    udp dport {DNS_CAPTURE_PORT} reject
    ip daddr $own_ipv4 accept
    ip6 daddr $own_ipv6 accept
    ct state related accept
    reject
  }}
}}
"""


def raise_local_fence() -> list[socket.socket]:
    """Fences the caller's new, empty network namespace, and returns the capture sockets.

    The caller must be root in that namespace.
    """
    route_to_loopback("local")
    sockets = capture_sockets()
    run_tool(["nft", "--file", "-"], ruleset())
    return sockets


def route_to_loopback(table: str) -> None:
    """Routes every address to loopback. With no route, a connection fails before it is captured."""
    run_tool(
        ["ip", "-batch", "-"],
        "link set lo up\n"
        f"address replace {_SANDBOX_IPV4}/32 dev lo\n"
        f"route replace local 0.0.0.0/0 dev lo src {_SANDBOX_IPV4} table {table}\n",
    )
    if has_ipv6():
        run_tool(
            ["ip", "-6", "-batch", "-"],
            f"address replace {_SANDBOX_IPV6}/128 dev lo nodad\n"
            f"route replace local ::/0 dev lo src {_SANDBOX_IPV6} table {table}\n",
        )


def has_ipv6() -> bool:
    try:
        with socket.socket(socket.AF_INET6) as trial:
            trial.bind(("::1", 0))
    except OSError:
        return False
    return True


def capture_sockets() -> list[socket.socket]:
    sockets = _capture_pair(socket.AF_INET, "127.0.0.1")
    return sockets + _capture_pair(socket.AF_INET6, "::1") if has_ipv6() else sockets


def _capture_pair(family: socket.AddressFamily, address: str) -> list[socket.socket]:
    connections = socket.create_server(
        (address, TCP_CAPTURE_PORT), family=family, backlog=socket.SOMAXCONN
    )
    # We do not set SO_REUSEADDR, which would let the workload bind the port and steal queries.
    queries = socket.socket(family, socket.SOCK_DGRAM)
    queries.bind((address, DNS_CAPTURE_PORT))
    return [connections, queries]


def run_tool(command: list[str], script: str = "") -> str:
    done = subprocess.run(command, input=script, capture_output=True, text=True)
    if done.returncode:
        raise FenceError(f"{command[0]} could not set up the fence: {done.stderr.strip()}")
    return done.stdout
