"""Has rsync fill a sync's staging folder, in the workspace or on this machine."""

import posixpath
from collections.abc import Mapping
from pathlib import Path

from onggi.connection.ssh import Ssh
from onggi.errors import OnggiError
from onggi.transfer.rsync import Rsync, RsyncResult
from onggi.ui.reporter import transfer_progress
from onggi_common.sync.placement import BASIS


def send(ssh: Ssh, root: str, sizes: Mapping[str, int], staging: str) -> None:
    """Over a network, it sends only what differs from the workspace's present copy of a file."""
    # The path is absolute, as rsync 3.4.3 and builds with its fixes cannot read a basis through
    # "..". It is in our own folder and has a plain name, so it needs no quoting.
    basis = posixpath.join(posixpath.dirname(staging), BASIS)
    options = ["--whole-file"] if ssh.is_local else ["--ignore-times", f"--copy-dest={basis}"]
    _copy(ssh, sizes, root, staging, options, up=True)


def fetch(ssh: Ssh, root: str, sizes: Mapping[str, int], staging: str) -> None:
    # Files come whole, since checksums of this machine's copies would tell the sandbox about them.
    _copy(ssh, sizes, staging, root, ["--whole-file"], up=False)


def _copy(
    ssh: Ssh, sizes: Mapping[str, int], here: str, there: str, options: list[str], *, up: bool
) -> None:
    if not sizes:
        return
    label = f"{'Sending' if up else 'Fetching'} files: {len(sizes)}"
    with (
        transfer_progress(label, sum(sizes.values())) as advance,
        Rsync(
            ssh, Path(here), there, sizes, advance, up=up, options=options, allow_zlib=True
        ) as rsync,
    ):
        # Nothing checks these files' digests later, so an incomplete copy is a failure too.
        if rsync.finish() is not RsyncResult.DONE:
            raise OnggiError(
                "The transfer failed, and nothing was changed. Put this right and sync again:\n"
                f"{rsync.stderr_tail()}"
            )
