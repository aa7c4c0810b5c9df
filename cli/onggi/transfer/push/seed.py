"""A first teleport's seed: the whole history as a pack with its index, and the files it holds.

Git already knows every object's id here, so the sandbox need not inflate and hash them again. The
sandbox makes the unchanged files from the pack, so their content is sent only once.
"""

import hashlib
import shutil
import tempfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from onggi.connection.child import Child
from onggi.git.description import Description
from onggi.state import leftovers
from onggi.transfer.push import history
from onggi.transfer.push.replies import PushHelper
from onggi.transfer.push.survey import Survey
from onggi_common.trees import config
from onggi_common.trees.git import Repository

_BLOCK_BYTES = 2**18
_INFLATED_AT_ONCE = 2**14  # This many bytes inflate to 17 MB at most.
# The temporary folder may be in memory. The history is streamed instead unless that folder has room
# for this many packs.
_ROOM_FOR_PACKS = 4


class _Packing(NamedTuple):
    packer: Child
    folder: Path
    description: dict[str, object]


class Seed(ExitStack):
    """The pack is made once, in the background from `start` on, however often it is sent."""

    def __init__(self, survey: Survey) -> None:
        super().__init__()
        self._survey = survey
        leftovers.remove_pack_folders()

    def start(self) -> bool:
        """Starts packing, and tells whether this tree has a seed."""
        return self._packing is not None

    @cached_property
    def pack(self) -> Path:
        """The pack's path. Reading this waits until the pack is written."""
        assert self._packing
        history.finish(self._packing.packer, self._survey.root)
        return next(self._packing.folder.glob("pack-*.pack"))

    def send(self, helper: PushHelper, advance: Callable[[int], None]) -> None:
        assert self._packing
        helper.write_compressed(seed=self._packing.description | {"size": self.pack.stat().st_size})
        for path in (self.pack.with_suffix(".idx"), self.pack):
            with path.open("rb") as file:
                while block := file.read(_BLOCK_BYTES):
                    helper.write_block(block)
                    advance(len(block))
            helper.write_block(b"")

    @cached_property
    def _packing(self) -> _Packing | None:
        top = self._survey.repositories.get("")
        room = shutil.disk_usage(tempfile.gettempdir()).free
        if not top or room < _ROOM_FOR_PACKS * self._survey.history_bytes[""]:
            return None
        if not (objects := history.missing_objects(top, top.state, [], whole=True)):
            return None
        folder = self.enter_context(leftovers.pack_folder())
        packer = self.enter_context(history.pack_into(folder, top, objects))
        if not _loose_objects_are_sound(top.repository, objects):
            self.close()
            return None  # The history is then streamed, and the sandbox hashes all of it.
        return _Packing(packer, folder, _describe(top, self._survey.modes_and_times))


def _describe(top: Description, regular: dict[str, tuple[int, int]]) -> dict[str, object]:
    """Describes the seed, with the object, mode and time of each file that is unchanged."""
    differing = set(top.status).union(*top.filtered.values())
    files = {
        path: (entry.split(" ")[2], *regular[path])
        for path, entry in top.state.get("index:", {}).items()
        if path in regular and path not in differing
    }
    partial = config.is_partial(top.state.get("config:", {}))
    return {"format": top.repository.object_format, "partial": partial, "files": files}


def _loose_objects_are_sound(repository: Repository, objects: str) -> bool:
    """Hashes the loose ones among `objects`, since the sandbox takes a seed's ids on trust.

    Git hashed each packed object when it indexed that pack, and checks its CRC as it copies it.
    """
    digits = len(repository.null_id)
    try:
        loose = {
            path.parent.name + path.name: path
            for folder in _object_folders(repository)
            for path in folder.glob("[0-9a-f][0-9a-f]/*")
        }
        sent = loose.keys() & (line[:digits] for line in objects.split("\n")) if loose else set()
        return all(_object_id(loose[name], repository.object_format) == name for name in sent)
    except (FileNotFoundError, zlib.error):
        # Either `git gc` has just packed the object, or it is damaged and git will say so.
        return False


def _object_folders(repository: Repository) -> list[Path]:
    lines = repository.git("-c", "core.quotePath=false", "count-objects", "-v").split("\n")
    borrowed = (line.removeprefix("alternate: ") for line in lines if line.startswith("alternate"))
    return [repository.common_directory / "objects", *map(Path, borrowed)]


def _object_id(path: Path, object_format: str) -> str:
    found, inflater = hashlib.new(object_format), zlib.decompressobj()
    with path.open("rb") as file:
        while block := file.read(_INFLATED_AT_ONCE):
            found.update(inflater.decompress(block))
    return found.hexdigest()
