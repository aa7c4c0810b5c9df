"""Removes a program's terminal queries from the output that viewers get.

The session's own emulator answers those queries. A client that shows raw output on a real terminal
would answer too, so the program would get an extra answer from each such viewer.
"""

import re

_QUERY = re.compile(
    rb"""\x1b(?!\[[0-9;]*+m)(?:  # Most of any flood's sequences are colours: pass those at once.
        \[(?: [=>]?0?c | \??\d+(?:;\d+)?n | >0?q | \?u | \?\d+[mg] | \??\d+\$p | [01]?x
            | (?:11|13|14|15|16|18|19|20|21)(?:;\d+)?t | \?\d+;[14](?:;\d+)*S )
        | Z
        | \](?:4|5|1\d|21|22|52);[^\x07\x1b?]{0,64}\?[^\x07\x1b]{0,4096}(?:\x07|\x1b\\)
        | P[$+]q[^\x1b]{0,4096}\x1b\\
        | _G[^\x1b;]{0,256}a=q[^\x1b]{0,4096}\x1b\\
    )""",
    re.VERBOSE,
)
_UNFINISHED = re.compile(rb"\x1b(?:\[[ -?]*|(?:\][^\x07\x18\x1b]*|[P_][^\x18\x1b]*)\x1b?)?\Z")
_LONGEST_QUERY = 4500


class WholeSequences:
    """Holds back a sequence until its end arrives, so that no query is split between two reads."""

    def __init__(self) -> None:
        self.held = b""

    def take(self, output: bytes) -> bytes:
        output = self.held + output
        # Skip a final ESC, which may begin the terminator of a string that started earlier.
        start = output.rfind(b"\x1b", -_LONGEST_QUERY, -1)
        found = _UNFINISHED.search(output, start if start >= 0 else len(output) - 1)
        self.held = found[0] if found else b""
        return output[: len(output) - len(self.held)]


def without_queries(output: bytes) -> bytes:
    # Put ST in its place. Like the query, it ends any unfinished sequence or character before it.
    return _QUERY.sub(rb"\033\\", output)
