"""What the CLI and a server agree on: the protocol's number, and the WebSockets' close codes.

A server names its number in a header of every HTTP reply, and the CLI refuses a server whose number
is lower than its own. Raise it when the CLI starts to need something that older servers lack.
"""

from enum import IntEnum

PROTOCOL = 4
PROTOCOL_HEADER = "Onggi-Protocol"


class CloseCode(IntEnum):
    """Why the gateway closed a WebSocket."""

    # The fault may pass. This is neither 1000 nor 1001, which the stock client takes as final.
    RECONNECT = 1012
    # The token is not valid, or access was revoked.
    UNAUTHENTICATED = 4001
    # Another client of `/connect` took the session.
    TAKEN_OVER = 4002
    # The session has ended.
    FINISHED = 4003
    # The workspace was deleted or has failed.
    GONE = 4004
    # The workspace is hibernated.
    ASLEEP = 4005
