"""A seccomp program that closes what namespaces leave open.

Kernel keyrings belong to a uid, which a sandbox may share with its user. A vsock reaches the
hypervisor past any network namespace. io_uring and another architecture's calls would each get
around this filter.
"""

import errno
import socket
import struct

# Audit architecture, socket, and then add_key, request_key, keyctl and io_uring_setup.
_NUMBERS = {
    "x86_64": (0xC000003E, 41, (248, 249, 250, 425)),
    "aarch64": (0xC00000B7, 198, (217, 218, 219, 425)),
}
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_X32 = 0x40000000


def program(machine: str) -> bytes:
    if machine not in _NUMBERS:
        raise OSError(f"sandboxes need an x86_64 or aarch64 machine, and this is {machine}")
    architecture, socket_call, closed = _NUMBERS[machine]
    absent = (_RETURN, 0, 0, _FAIL | errno.ENOSYS)
    # An operation, how many to skip if true, how many if false, and the operand.
    steps = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 1, 0, architecture),
        absent,
        (_LOAD, 0, 0, _NUMBER),
        (_IF_AT_LEAST, 0, 1, _X32),
        absent,
        *(step for number in closed for step in ((_IF_EQUAL, 0, 1, number), absent)),
        (_IF_EQUAL, 0, 3, socket_call),
        (_LOAD, 0, 0, _FIRST_ARGUMENT),
        (_IF_EQUAL, 0, 1, socket.AF_VSOCK),
        (_RETURN, 0, 0, _FAIL | errno.EAFNOSUPPORT),
        (_RETURN, 0, 0, _ALLOW),
    ]
    return b"".join(struct.pack("=HBBI", *step) for step in steps)
