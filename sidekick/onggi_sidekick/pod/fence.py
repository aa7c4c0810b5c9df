"""The pod's init container: `python -m onggi_sidekick.pod.fence`. It needs NET_ADMIN.

A pod has a real interface, which only the sidekick's uid may use. Two layers enforce that: other
uids get a routing table in which every address leads to loopback, and nftables rules guard the
interface. Running this twice is harmless.

Packets that the kernel sends by itself, such as resets and a closed socket's last data, have no uid
and match neither `skuid ==` nor `skuid !=`. They may leave on a TCP connection that is already
open. Only the sidekick may send a SYN, so every such connection is the sidekick's.
"""

import json
import sys

from onggi_sidekick.fence import (
    DNS_CAPTURE_PORT,
    TCP_CAPTURE_PORT,
    FenceError,
    has_ipv6,
    route_to_loopback,
    ruleset,
    run_tool,
)
from onggi_sidekick.pod import CHANNEL_PORT, SIDEKICK_UID

# This is also the priority of its rules: after the local table, before the main one.
_TABLE = "15001"
# Uid 0 is left out, because the kernel routes its own packets under it. The nftables rules still
# capture root's programs.
_ROUTED_UIDS = (f"1-{SIDEKICK_UID - 1}", f"{SIDEKICK_UID + 1}-{2**32 - 2}")

_SIDEKICK = f"meta skuid {SIDEKICK_UID}"
_WORKLOAD = f"meta skuid != {SIDEKICK_UID}"
_OPEN_TCP = "tcp flags & syn == 0 ct state established,related"
_NEIGHBOURS = (
    "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, nd-router-solicit, nd-router-advert }"
)

_SPARED = f"{_SIDEKICK} accept; {_OPEN_TCP} accept; {_NEIGHBOURS} accept"
_GUARDS = f"""
table inet onggi {{
  chain workload {{
    # The answer to a forged source address would carry the workload's data out.
    ip saddr != $own_ipv4 drop
    ip6 saddr != $own_ipv6 drop
    # Should the sidekick's container die, whoever binds its ports cannot answer on them.
    tcp sport {{ {TCP_CAPTURE_PORT}, {CHANNEL_PORT} }} drop
    udp sport {DNS_CAPTURE_PORT} drop
    tcp dport {CHANNEL_PORT} reject with tcp reset
  }}
  chain send {{
    type filter hook output priority -1;
    {_WORKLOAD} jump workload
  }}
  chain leave {{
    type filter hook postrouting priority 0; policy drop;
    oif lo accept
    ct status dnat drop
    {_WORKLOAD} drop
    {_SPARED}
  }}
  chain enter {{
    type filter hook input priority 0; policy drop;
    iif lo accept
    ip saddr $own_ipv4 drop
    ip6 saddr $own_ipv6 drop
    tcp dport {CHANNEL_PORT} accept
    ct state established,related accept
    {_NEIGHBOURS} accept
    tcp flags & (syn | ack) == syn reject with tcp reset
  }}
  chain forward {{
    type filter hook forward priority 0; policy drop;
  }}
}}
"""
# Adding the table first lets it be deleted whether or not it was there, all in one transaction.
_RESET_TABLE = "add table inet onggi\ndelete table inet onggi\n"


def raise_pod_fence() -> None:
    addresses = [
        address["local"]
        for interface in json.loads(run_tool(["ip", "-json", "address", "show"]))
        if interface["ifname"] != "lo"
        for address in interface["addr_info"]
    ]
    run_tool(["nft", "--file", "-"], _RESET_TABLE + ruleset(addresses, _SPARED) + _GUARDS)
    route_to_loopback(_TABLE)
    for family in ("-4", "-6") if has_ipv6() else ("-4",):
        present = run_tool(["ip", family, "rule", "list", "priority", _TABLE]).split()
        for uids in _ROUTED_UIDS:
            if uids not in present:
                rule = ["priority", _TABLE, "uidrange", uids, "table", _TABLE]
                run_tool(["ip", family, "rule", "add", *rule])


if __name__ == "__main__":
    try:
        raise_pod_fence()
    except FenceError as error:
        sys.exit(str(error))
