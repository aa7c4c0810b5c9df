"""A first teleport's seed: the whole history as a pack with its index, and which files it holds.

Git knows every object's id here, so the sandbox is spared inflating and hashing them all again.
It makes the unchanged files from the pack, and so their content crosses once.
"""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from onggi.trees import history
from onggi.trees.fingerprints import Fingerprints
from onggi.trees.processes import Child
from onggi.trees.survey import Survey
from onggi_common.trees.files import has_content
from onggi_common.trees.wire import Wire

_BLOCK_BYTES = 2**18
# The temporary folder may be in memory. Without this much room, the history is streamed instead.
_ROOM_FOR_PACKS = 4


class Seed(ExitStack):
    """Packed once, in the background from `start` on, however often it has to be sent."""

    def __init__(self, survey: Survey) -> None:
        super().__init__()
        self._survey = survey

    def start(self) -> bool:
        """Says whether this tree has a seed."""
        return self._packing is not None

    def size(self) -> int:
        return self._pack.stat().st_size

    def describe(self, files: Fingerprints) -> dict[str, object]:
        """The pack's size, and the mode and time of each file that it should hold as it is."""
        top = self._survey.repositories[""]
        unchanged = top.state.get("index:", {}).keys() - top.status.keys()
        unchanged.difference_update(*top.filtered.values())
        held = {
            path: mode_and_time
            for path, mode_and_time in files.modes_and_times.items()
            if path in unchanged and has_content(files.values[path])
        }
        return {"size": self.size(), "files": held}

    def send(self, wire: Wire, advance: Callable[[int], None]) -> None:
        for path in (self._pack.with_suffix(".idx"), self._pack):
            with path.open("rb") as file:
                while block := file.read(_BLOCK_BYTES):
                    wire.write_block(block)
                    advance(len(block))
            wire.write_block(b"")

    @cached_property
    def _packing(self) -> tuple[Child, Path] | None:
        top = self._survey.repositories.get("")
        room = shutil.disk_usage(tempfile.gettempdir()).free
        if not top or room < _ROOM_FOR_PACKS * self._survey.history_bytes[""]:
            return None
        if not (objects := history.missing_objects(top, top.state, [], whole=True)):
            return None
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="onggi-")))
        return self.enter_context(history.pack_into(folder, top, objects)), folder

    @cached_property
    def _pack(self) -> Path:
        assert self._packing
        packer, folder = self._packing
        name = os.fsdecode(packer.stdout.read()).strip()
        history.finish(packer, self._survey.root)
        return folder / f"pack-{name}.pack"
