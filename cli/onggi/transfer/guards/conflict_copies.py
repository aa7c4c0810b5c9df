"""Handles the copy that is saved beside a file which the sandbox's version may not replace."""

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
    """Gives the file that this copy was saved beside, or the path itself if it is no such copy."""
    if not path.endswith(COPY_SUFFIX):
        return path
    name = path.removesuffix(COPY_SUFFIX)
    return next(filter(Disk(root).is_file_or_link, (name, re.sub(r"\.\d+\Z", "", name))), path)


def ignore_like_originals(root: Path, paths: Iterable[str]) -> None:
    """Makes git ignore each copy among `paths` whose original is ignored."""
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
