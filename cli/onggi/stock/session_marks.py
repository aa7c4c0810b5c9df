"""Ties a console session to the relay that holds its port.

Whoever takes the port later gets all that an open tab sends. So the relay adds a secret of its own,
which no browser sees and which ends with it, and the controller makes that part of the session's
key. A marked connection carries one request, so only its head has to be read.
"""

import secrets

_MARK = f"X-Onggi-Relay: {secrets.token_urlsafe(32)}".encode()
END_OF_HEAD = b"\r\n\r\n"


def marked(head: bytes) -> bytes:
    start, *fields = head.removesuffix(END_OF_HEAD).split(b"\r\n")
    names = [field.partition(b":")[0].lower() for field in fields]
    if b"authorization" in names:  # not the console, so it may keep its connection
        return head
    kept = [field for name, field in zip(names, fields, strict=True) if name != b"connection"]
    ending = b"Connection: Upgrade" if b"upgrade" in names else b"Connection: close"
    return b"\r\n".join([start, _MARK, ending, *kept]) + END_OF_HEAD
