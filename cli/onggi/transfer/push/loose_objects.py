"""Checks that a seed's loose objects hold what their names say, since nobody hashes them later.

Git hashed a packed object when it indexed that pack, and checks its CRC as it copies it.
"""

import hashlib
import zlib
from pathlib import Path

from onggi_common.trees.git import Repository

_BLOCK_BYTES = 2**14  # inflates to 17 MB at most


def are_sound(repository: Repository, objects: str) -> bool:
    """`objects` is a list for pack-objects."""
    digits = len(repository.null_id)
    try:
        loose = {
            path.parent.name + path.name: path
            for folder in _object_folders(repository)
            for path in folder.glob("[0-9a-f][0-9a-f]/*")
        }
        sent = loose.keys() & (line[:digits] for line in objects.split("\n")) if loose else set()
        return all(_object_id(loose[name], repository.object_format) == name for name in sent)
    except (
        FileNotFoundError,
        zlib.error,
    ):  # `git gc` has just packed it, or git will name the damage
        return False


def _object_folders(repository: Repository) -> list[Path]:
    lines = repository.git("-c", "core.quotePath=false", "count-objects", "-v").split("\n")
    borrowed = (line.removeprefix("alternate: ") for line in lines if line.startswith("alternate"))
    return [repository.common_directory / "objects", *map(Path, borrowed)]


def _object_id(path: Path, object_format: str) -> str:
    found, inflater = hashlib.new(object_format), zlib.decompressobj()
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            found.update(inflater.decompress(block))
    return found.hexdigest()
