"""What all of a workspace's HTTP/2 connections may hold together.

A limit for each connection would not bound memory, since a sandbox can open a thousand of them.
"""

from dataclasses import dataclass

MAX_STREAMS = 1024
SPARE_BYTES = 32 * 2**20


@dataclass
class Budget:
    streams: int = MAX_STREAMS
    # These pay for wider windows and for replies that are read whole. A stream works without them.
    spare_bytes: int = SPARE_BYTES

    def borrow(self, size: int, leaving: int = 0) -> bool:
        if self.spare_bytes - size < leaving:
            return False
        self.spare_bytes -= size
        return True
