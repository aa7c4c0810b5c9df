"""Gives each host name a synthetic address, so that a connection's address tells us the name.

Each new name takes the next serial number, which determines its address and its slot in a ring
buffer. The ring is much smaller than the address range, and new names are rate-limited. So a stale
address stays unknown for over an hour before it can mean another name. The ring's file is allocated
in advance and written in place, so a full disk loses no names.
"""

import contextlib
import os
import struct
import time
from collections.abc import Callable
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from onggi_sidekick.policy.hosts import MAX_NAME_LENGTH, normal_name

SYNTHETIC = IPv4Network("198.18.0.0/15")
CAPACITY = 8192
BURST = 50_000
NEW_NAMES_PER_MINUTE = 1000

# The fence uses the first 256 addresses. Some programs refuse one that ends in 0 or 255.
_FIRST = int(SYNTHETIC.network_address) + 256
_ADDRESSES = (SYNTHETIC.num_addresses // 256 - 1) * 254
_SLOT = struct.Struct(f"!Q{MAX_NAME_LENGTH + 1}p")


class SyntheticAddresses:
    def __init__(self, directory: Path, clock: Callable[[], float] = time.monotonic) -> None:
        self._path = directory / "names.v1"
        self._clock = clock
        self._allowance, self._counted_at = float(BURST), clock()
        self._ring: dict[int, str] = {}  # Each serial number's name.
        self._serials: dict[str, int] = {}  # Each name's newest serial number.
        stored = self._load()
        self._next = max(stored, default=-1) + 1
        for serial in sorted(stored):
            if serial >= self._next - CAPACITY:
                self._remember(serial, stored[serial])

    def address_for(self, name: str) -> IPv4Address | None:
        """Returns the name's address, or None if new names are arriving too fast."""
        serial = self._serials.get(name)
        # We renew a name early, so that each answer stays valid for at least half the ring.
        if (serial is None or serial < self._next - CAPACITY // 2) and self._may_add():
            serial = self._add(name)
        if serial is None:
            return None
        block, offset = divmod(serial % _ADDRESSES, 254)
        return IPv4Address(_FIRST + block * 256 + offset + 1)

    def name_at(self, address: IPv4Address) -> str | None:
        block, offset = divmod(int(address) - _FIRST, 256)
        if address not in SYNTHETIC or block < 0 or offset in (0, 255):
            return None
        age = (self._next - (block * 254 + offset - 1)) % _ADDRESSES
        return self._ring.get(self._next - age)

    def _may_add(self) -> bool:
        now = self._clock()
        earned = (now - self._counted_at) * NEW_NAMES_PER_MINUTE / 60
        self._allowance, self._counted_at = min(BURST, self._allowance + earned), now
        if self._allowance < 1:
            return False
        self._allowance -= 1
        return True

    def _add(self, name: str) -> int:
        serial = self._next
        self._next += 1
        oldest = self._ring.pop(serial - CAPACITY, None)
        if oldest and self._serials[oldest] == serial - CAPACITY:
            del self._serials[oldest]
        self._remember(serial, name)
        with contextlib.suppress(OSError), self._path.open("r+b") as file:
            file.seek(serial % CAPACITY * _SLOT.size)
            file.write(_SLOT.pack(serial, name.encode()))
        return serial

    def _remember(self, serial: int, name: str) -> None:
        self._ring[serial] = name
        self._serials[name] = serial

    def _load(self) -> dict[int, str]:
        stored = {}
        with contextlib.suppress(OSError), self._path.open("a+b") as file:
            file.seek(0)
            while len(slot := file.read(_SLOT.size)) == _SLOT.size:
                serial, text = _SLOT.unpack(slot)
                if text and (name := normal_name(text.decode("latin-1"))):
                    stored[serial] = name
            os.posix_fallocate(file.fileno(), 0, CAPACITY * _SLOT.size)
        return stored
