"""Writing a private file so that a crash leaves the old one or the new one."""

import os
import tempfile
from pathlib import Path


def replace_privately(path: Path, content: str | bytes) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".new-")
    try:
        with open(descriptor, "wb" if isinstance(content, bytes) else "w") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    except BaseException:
        Path(draft).unlink(missing_ok=True)
        raise
