"""A seccomp filter that blocks what namespaces do not isolate.

Kernel keyrings belong to a uid, which a sandbox may share with its user. A vsock reaches the
hypervisor from any network namespace. io_uring and another architecture's system calls would each
bypass this filter. One large fallocate could take the whole disk before the disk guard noticed, so
it fails as on a filesystem without fallocate, and the C library writes the blocks instead.
"""

import errno
import socket
import struct

# For each machine: its audit architecture, the numbers of socket and fallocate, and the numbers of
# add_key, request_key, keyctl and io_uring_setup.
_NUMBERS = {
    "x86_64": (0xC000003E, 41, 285, (248, 249, 250, 425)),
    "aarch64": (0xC00000B7, 198, 47, (217, 218, 219, 425)),
}
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_MODE, _LENGTH_LOW, _LENGTH_HIGH = 24, 40, 44  # The offsets of fallocate's arguments.
_IF_ANY_BIT, _PUNCH_HOLE, _LARGE_BYTES = 0x45, 0x02, 2**26
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_X32 = 0x40000000


def program(machine: str) -> bytes:
    if machine not in _NUMBERS:
        raise OSError(f"sandboxes need an x86_64 or aarch64 machine, and this is {machine}")
    architecture, socket_call, fallocate, closed = _NUMBERS[machine]
    absent = (_RETURN, 0, 0, _FAIL | errno.ENOSYS)
    # Each step is an operation, the steps to skip if true, those to skip if false, and an operand.
    steps = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 1, 0, architecture),
        absent,
        (_LOAD, 0, 0, _NUMBER),
        (_IF_AT_LEAST, 0, 1, _X32),
        absent,
        *(step for number in closed for step in ((_IF_EQUAL, 0, 1, number), absent)),
        (_IF_EQUAL, 0, 8, fallocate),
        (_LOAD, 0, 0, _MODE),
        (_IF_ANY_BIT, 5, 0, _PUNCH_HOLE),
        (_LOAD, 0, 0, _LENGTH_HIGH),
        (_IF_EQUAL, 0, 2, 0),
        (_LOAD, 0, 0, _LENGTH_LOW),
        (_IF_AT_LEAST, 0, 1, _LARGE_BYTES),
        (_RETURN, 0, 0, _FAIL | errno.EOPNOTSUPP),
        (_RETURN, 0, 0, _ALLOW),
        (_IF_EQUAL, 0, 3, socket_call),
        (_LOAD, 0, 0, _FIRST_ARGUMENT),
        (_IF_EQUAL, 0, 1, socket.AF_VSOCK),
        (_RETURN, 0, 0, _FAIL | errno.EAFNOSUPPORT),
        (_RETURN, 0, 0, _ALLOW),
    ]
    return b"".join(struct.pack("=HBBI", *step) for step in steps)
