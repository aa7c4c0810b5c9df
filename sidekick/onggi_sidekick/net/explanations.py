"""The replies that tell a program why its connection failed, in the protocol that it speaks."""

import re
from collections.abc import Awaitable, Callable

from onggi_sidekick.policy.decision import Reason
from onggi_sidekick.policy.hosts import Address, as_entry, host_and_port

PATIENCE_SECONDS = 2
MAX_OPENING_BYTES = 16384

_HTTP_REQUEST = re.compile(rb"[A-Z]+ \S+ HTTP/1\.")
_UNFINISHED = re.compile(rb"\x16|[A-Z]*|[A-Z]+ \S*|[A-Z]+ \S+ [HTP/1]*")
TLS_HANDSHAKE = b"\x16\x03"
_TLS_FATAL_ALERT = b"\x15\x03\x03\x00\x02\x02"
_ACCESS_DENIED, _INTERNAL_ERROR = b"\x31", b"\x50"

GRANTABLE = (Reason.NOT_LISTED, Reason.DECLINED)
_ADVICE = {
    Reason.NOT_LISTED: (
        'Add "{entry}" to egressPolicy.allowed in kimchi_workspace.yaml for new workspaces.\n'
        "For this one, its owner can run this outside it: onggi egress allow {workspace} {entry}"
    ),
    Reason.DECLINED: (
        "The workspace's owner was asked, and said no. "
        "They can still run this outside it: onggi egress allow {workspace} {entry}"
    ),
    Reason.DENIED: (
        "It is in egressPolicy.denied. Take it out of kimchi_workspace.yaml, "
        "then teleport to a new workspace."
    ),
    Reason.DENIED_ADDRESS: (
        "Its address is in egressPolicy.denied. Take that out of kimchi_workspace.yaml, "
        "then teleport to a new workspace."
    ),
    Reason.INTERNAL_ADDRESS: (
        'Its address is not public. The operator can add "{host}" to ONGGI_EGRESS_INTERNAL.'
    ),
    Reason.CLOSED: (
        "Its address is the controller's, another workspace's or the unspecified one. "
        "No setting opens those."
    ),
    Reason.TLS_NAME_MISMATCH: "Its TLS name is another host's. Connect to that host by its name.",
    Reason.HOST_MISMATCH: "The request names another host. Connect to that host by its name.",
    Reason.MALFORMED_REQUEST: (
        "The request is not well-formed HTTP, or its head is over 128 KiB. Check the client."
    ),
    Reason.UPSTREAM_CERTIFICATE: (
        "Its certificate did not verify, so nothing was sent to it. "
        "The operator can add its authority to the server's trust store (SSL_CERT_FILE)."
    ),
    Reason.UPSTREAM_PROTOCOL: (
        "It has a secret, so it must speak HTTP over TLS 1.2 or newer. Check the port."
    ),
    Reason.SECRET_IN_DOWNLOAD: (
        "The file holds the value of a secret, which the sandbox may not read. "
        "Take the value out of the file, and rotate the secret."
    ),
    Reason.UNKNOWN_ADDRESS: "That address stands for no name now. Look the name up again.",
    Reason.NOT_CONFIGURED: "The workspace has no policy yet. Try again once it is ready.",
    Reason.TOO_MANY_CONNECTIONS: "The workspace has too many connections open. Close some.",
    Reason.UNRESOLVED: "The server found no address for it. Check the name and the server's DNS.",
    Reason.PROXY_REFUSED: "The company's proxy does not allow it. Ask whoever runs that proxy.",
    Reason.PROXY_LOGIN: (
        "The company's proxy wants another login. The operator sets it in ONGGI_PROXY."
    ),
    Reason.PROXY_UNREACHABLE: (
        "The company's proxy did not answer. The operator sets it in ONGGI_PROXY or HTTPS_PROXY."
    ),
    Reason.UNREACHABLE: "It refused or did not answer. Check the port, and that the host is up.",
}


def reply_to(
    opening: bytes,
    host: str | Address,
    port: int,
    reason: Reason,
    detail: str = "",
    workspace: str = "",
) -> bytes | None:
    """Returns the reply for a client that sent `opening`, or None if its protocol has none."""
    if opening.startswith(TLS_HANDSHAKE):
        return _TLS_FATAL_ALERT + (_INTERNAL_ERROR if reason.allowed else _ACCESS_DENIED)
    if not _HTTP_REQUEST.match(opening):
        return None
    status = "502 Bad Gateway" if reason.allowed else "403 Forbidden"
    if workspace and reason in GRANTABLE:
        # Package managers show the status line, and drop the body.
        command = f"onggi egress allow {workspace} {as_entry(host, port)}"
        status += f" (to allow it, run outside the sandbox: {command})"
    body = explanation(host, port, reason, detail, workspace)
    head = (
        f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\n"
        "Cache-Control: no-store\r\nConnection: close\r\n\r\n"
    )
    return (head if opening.startswith(b"HEAD ") else head + body).encode()


def explanation(
    host: str | Address, port: int, reason: Reason, detail: str = "", workspace: str = ""
) -> str:
    verb = "could not reach" if reason.allowed else "refused"
    advice = _ADVICE[reason].format(
        host=host, entry=as_entry(host, port), workspace=workspace or "WORKSPACE"
    )
    text = f"Onggi {verb} {host_and_port(host, port)} ({reason}).\n{advice}\n"
    return f"{text}{detail}\n" if detail else text


async def read_opening(receive: Callable[[], Awaitable[bytes]]) -> bytes:
    opening = b""
    while len(opening) < MAX_OPENING_BYTES and _UNFINISHED.fullmatch(opening):
        if not (data := await receive()):
            break
        opening += data
    return opening
