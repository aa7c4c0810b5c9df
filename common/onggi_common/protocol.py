"""The version of the protocol between the CLI and a server.

A server names its number in a header of every HTTP reply, and the CLI refuses a server whose number
is lower than its own. Raise it when the CLI starts to need something that older servers lack.
"""

PROTOCOL = 3
PROTOCOL_HEADER = "Onggi-Protocol"
