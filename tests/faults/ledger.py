"""What the server has acknowledged, kept by its clients. The checks hold the server to it."""

import threading
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Entry:
    """A workspace or a snapshot."""

    files: dict[str, str] = field(default_factory=dict)  # each acknowledged write's SHA-256
    promised: bool = False  # the server said that it exists
    condemned: bool = False  # its deletion was asked for, and may or may not have been heard
    deleted: bool = False  # the server said that it would go


class Ledger:
    def __init__(self):
        self.lock = threading.Lock()
        self.workspaces, self.snapshots = {}, {}
        self.acknowledged, self.refused, self.faults = Counter(), Counter(), Counter()
        self.lost, self.overdrawn = [], []  # what was seen to be wrong along the way

    def count(self, counter, kind):
        with self.lock:
            counter[kind] += 1

    def progress(self):
        with self.lock:
            return self.acknowledged.total()

    @staticmethod
    def kept(entries):
        return [key for key, each in list(entries.items()) if each.promised and not each.condemned]
