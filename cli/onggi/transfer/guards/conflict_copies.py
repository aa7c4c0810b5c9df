"""A sandbox's version of a file, which is saved beside one that it may not replace."""

import re
from collections.abc import Iterable
from pathlib import Path

from onggi.git.ignored import Ignores
from onggi.state import unignored
from onggi.transfer.guards.writes import COPY_SUFFIX
from onggi_common.sync.listing import Entry, Kind
from onggi_common.trees.files import Disk
from onggi_common.trees.git import Repository


def original_of(root: Path, path: str) -> str:
    """The file that it is saved beside, or else itself. Later copies are numbered."""
    if not path.endswith(COPY_SUFFIX):
        return path
    name = path.removesuffix(COPY_SUFFIX)
    return next(filter(Disk(root).is_file_or_link, (name, re.sub(r"\.\d+\Z", "", name))), path)


def ignore_like_originals(root: Path, paths: Iterable[str]) -> None:
    """Has git ignore the copies of ignored files, of the paths that are about to be written."""
    pairs = [(original, path) for path in paths if (original := original_of(root, path)) != path]
    ignores = Ignores(str(root))
    ignored = ignores.ignored({path: Entry(Kind.FILE) for pair in pairs for path in pair})
    for copy in (copy for original, copy in pairs if original in ignored and copy not in ignored):
        top, name = ignores.locate(copy)
        if not top:
            unignored.replace((), [str(root.resolve() / copy)])
            continue
        rules = Repository.at(Path(top)).common_directory / "info/exclude"
        rules.parent.mkdir(exist_ok=True)
        pattern = re.sub(r"[\\*?[]", r"\\\g<0>", name).replace("\n", "?")
        with rules.open("a", errors="surrogateescape") as file:
            file.write(f"\n/{pattern}\n")
