"""A sandbox's version of a file, which is saved beside one that it may not replace."""

import re
from collections.abc import Iterable
from pathlib import Path

from onggi.sync.ignoring import Ignores
from onggi.trees import unignored
from onggi_common.sync.listing import Entry, Kind
from onggi_common.trees.git import Repository


def ignore_like_originals(root: Path, copies: Iterable[tuple[str, str]]) -> None:
    """Each pair is an original and its copy. This comes before the copies are written."""
    pairs, ignores = list(copies), Ignores(str(root))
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
