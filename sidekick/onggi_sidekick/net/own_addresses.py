"""Tells whether an address belongs to this machine, as `ip route get` would.

We ask the kernel each time, because addresses change and a whole range can be routed as local. In a
pod, the node's addresses count too; they come in ONGGI_NODE_IPS.
"""

import os
import socket
import struct
from ipaddress import ip_address

from onggi_sidekick.policy.hosts import Address

# From linux/netlink.h and linux/rtnetlink.h.
_NLM_F_REQUEST, _RTM_NEWROUTE, _RTM_GETROUTE, _RTA_DST, _RTN_LOCAL = 1, 24, 26, 1, 2
_REQUEST = struct.Struct("=IHH8x BB10x HH")  # nlmsghdr, rtmsg, rtattr
_REPLY = struct.Struct("=4xH10x 7xB")  # nlmsg_type, rtm_type

_NODE = {ip_address(each) for each in os.environ.get("ONGGI_NODE_IPS", "").split(",") if each}


def is_own(address: Address) -> bool:
    if address in _NODE:
        return True
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    size = len(address.packed)
    header = (_REQUEST.size + size, _RTM_GETROUTE, _NLM_F_REQUEST)
    request = _REQUEST.pack(*header, family, size * 8, 4 + size, _RTA_DST) + address.packed
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(request)
        reply: tuple[int, ...] = _REPLY.unpack_from(kernel.recv(4096))
    return reply == (_RTM_NEWROUTE, _RTN_LOCAL)
