"""Writing a small private file so that a crash leaves the old one or the new one."""

import os
import tempfile
from pathlib import Path


def replace_privately(path: Path, text: str) -> None:
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".new-", delete=False) as draft:
        draft.write(text)
        draft.flush()
        os.fsync(draft.fileno())
    os.replace(draft.name, path)
