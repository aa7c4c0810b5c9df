"""What files held when they were last exchanged, which a line merge needs as its base.

Git already has whatever was clean, so only the text of other files is copied here.
"""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from onggi.state import folders
from onggi.transfer import plumbing
from onggi.transfer.push.survey import Survey
from onggi_common.home.flush import flush_paths
from onggi_common.trees.files import has_content
from onggi_common.trees.state import FILES, Section, State, prefixes


def digest_of(value: str) -> str:
    return value.partition(" ")[2]


class Contents:
    def __init__(self, workspace_id: str) -> None:
        self._folder = folders.of_workspace(workspace_id) / "contents-v1"

    def keep(self, paths: Iterable[Path]) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        written = []
        for path in paths:
            if path.is_symlink() or not path.is_file():
                continue
            if path.stat().st_size > plumbing.LARGEST_MERGED:
                continue
            content = path.read_bytes()
            kept = self._folder / hashlib.sha256(content).hexdigest()
            if plumbing.is_text(content) and not self._holds(kept.name, len(content)):
                try:
                    kept.with_suffix(".new").write_bytes(content)
                    kept.with_suffix(".new").replace(kept)
                    written.append(kept.name)
                finally:
                    kept.with_suffix(".new").unlink(missing_ok=True)
        if written:
            flush_paths(self._folder, written)

    def _holds(self, digest: str, size: int) -> bool:
        """A power cut can leave a copy that has its name, but not its content."""
        kept = self._folder / digest
        return kept.exists() and kept.stat().st_size == size

    def keep_teleported(self, survey: Survey, new: Section) -> None:
        tracked: set[str] = set()
        dirty: set[str] = set()
        for prefix, described in survey.repositories.items():
            tracked.update(prefix + name for name in described.state.get(f"index:{prefix}", {}))
            dirty.update(prefix + name for name in described.status)
            dirty.update(prefix + name for names in described.filtered.values() for name in names)
        wanted = (
            path for path in new.keys() - survey.stand_ins if path not in tracked or path in dirty
        )
        self.keep(
            survey.root / path
            for path in wanted
            if has_content(new[path]) and not self._holds(digest_of(new[path]), survey.files[path])
        )

    def recall(self, root: Path, base: State, path: str) -> bytes | None:
        value = base.get(FILES, {}).get(path)
        if not value or not has_content(value):
            return None
        kept = self._folder / digest_of(value)

        def candidates() -> Iterator[bytes]:
            if kept.exists():
                yield kept.read_bytes()
            for prefix in filter(path.startswith, prefixes(base)):
                entry = base.get(f"index:{prefix}", {}).get(path.removeprefix(prefix))
                stored = plumbing.blob(root / prefix, entry.split(" ")[2]) if entry else None
                if stored is not None:
                    yield from (stored, stored.replace(b"\n", b"\r\n"))

        return next((c for c in candidates() if hashlib.sha256(c).hexdigest() == kept.name), None)
