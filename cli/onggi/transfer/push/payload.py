"""Sends what the sandbox asked for.

History goes on the helper's own connection. Files go by rsync on a second connection, unless they
are so small that opening one would take longer than sending them.
"""

import contextlib
import os
import stat
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

from onggi.connection.ssh import Ssh
from onggi.errors import OnggiError, UnreachableError
from onggi.transfer.push import history, replies
from onggi.transfer.push.replies import PushHelper
from onggi.transfer.push.survey import Survey
from onggi.transfer.rsync import Rsync, RsyncResult, teleport_options
from onggi_common.helpers import Message
from onggi_common.trees.state import State
from onggi_common.trees.wire import exchange_name, sandbox_store

ENCLOSED_BYTES = 2**18


class Payload(contextlib.ExitStack):
    def __init__(
        self,
        survey: Survey,
        ssh: Ssh,
        helper: PushHelper,
        directory: str,
        advance: Callable[[int], None],
    ) -> None:
        super().__init__()
        self._survey, self._ssh, self._helper, self._advance = survey, ssh, helper, advance
        self._incoming = f"{sandbox_store(directory)}/incoming"
        self._copies: list[Rsync] = []

    def files(self, paths: list[str], *, keep_times: bool) -> None:
        if stand_ins := self._survey.stand_ins.keys() & paths:
            self._copy(self._written(stand_ins), stand_ins, "files", keep_times=False)
            self.finish()  # Two copies at once would race to make the same folders.
            paths = [path for path in paths if path not in stand_ins]
        if sum(self._survey.files[path] for path in paths) < ENCLOSED_BYTES:
            paths = [path for path in paths if not self._enclose(path, keep_times)]
        self._copy(self._survey.root, paths, "files", keep_times)

    def repository(self, prefix: str, needed: State, reply: Message) -> None:
        described = self._survey.repositories[prefix]
        # When a shallow clone is deepened, what is new lies behind commits that the sandbox has.
        whole = f"shallow:{prefix}" in reply["need"]
        have = replies.commits(reply, prefix)
        if objects := history.missing_objects(described, needed, have, whole):
            self._helper.write(pack=prefix)
            with contextlib.closing(history.pack(described, objects)) as blocks:
                for block in blocks:
                    self._helper.write_block(block)
                    self._advance(len(block))
            self._helper.write_block(b"")
        lfs = needed.get(f"lfs:{prefix}", {})
        self._copy(described.lfs_directory, lfs, f"lfs/{exchange_name(prefix)}", keep_times=False)

    def finish(self) -> None:
        """An incomplete copy passes, since the sandbox checks each file and names what it lacks."""
        for copy in self._copies:
            if (result := copy.finish()) is RsyncResult.LINK_LOST:
                raise UnreachableError(f"rsync lost its connection:\n{copy.stderr_tail()}")
            if result is RsyncResult.FAILED:
                raise OnggiError(
                    f"rsync failed:\n{copy.stderr_tail()}\nPut that right, then teleport again."
                )

    def _written(self, stand_ins: Collection[str]) -> Path:
        """Writes the stand-ins into a temporary folder, for rsync to read."""
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="onggi-")))
        for path in stand_ins:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(self._survey.stand_ins[path])
            (folder / path).chmod(self._survey.modes_and_times[path][0])
        return folder

    def _copy(self, source: Path, names: Collection[str], target: str, keep_times: bool) -> None:
        if names:
            place = f"{self._incoming}/{target}"
            options = teleport_options(keep_times)
            copy = Rsync(self._ssh, source, place, names, self._advance, up=True, options=options)
            self._copies.append(self.enter_context(copy))

    def _enclose(self, path: str, keep_time: bool) -> bool:
        """Sends a small file on the helper's connection.

        It gives False if the file has grown, gone or become something else. rsync then deals with
        it.
        """
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        try:
            with open(
                self._survey.root / path, "rb", opener=lambda p, _: os.open(p, flags)
            ) as file:
                found = os.fstat(file.fileno())
                if not stat.S_ISREG(found.st_mode) or found.st_size > ENCLOSED_BYTES:
                    return False
                content = file.read(found.st_size)
        except OSError:
            return False
        modified = found.st_mtime_ns if keep_time else None
        self._helper.write(file=path, mode=found.st_mode & 0o777, modified=modified)
        self._helper.write_block(content)
        self._advance(len(content))
        return True
