"""Has rsync fill a staging folder, with only flags that macOS's stock one knows.

Names travel on stdin and the remote folder in a `cd`, since versions of rsync disagree on how to
quote an operand; the basis has a plain name in our own folder. With no -r, -l or -D, it makes
regular files and their folders, nothing else.
"""

import os
import posixpath
import re
import subprocess
import tempfile
from collections.abc import Mapping

from onggi import cancellation
from onggi.connection.ssh import Ssh
from onggi.errors import OnggiError
from onggi.transfer.rsync import follow_progress
from onggi.transfer.sync.helper import complaint
from onggi.ui.reporter import transfer_progress
from onggi_common.sync.placement import BASIS


def send(ssh: Ssh, root: str, sizes: Mapping[str, int], staging: str) -> None:
    """Over a network, only what differs from the workspace's present copy of a file crosses."""
    # Absolute, as rsync 3.4.3 and builds with its fixes cannot read a basis through "..".
    basis = posixpath.join(posixpath.dirname(staging), BASIS)
    options = ["--whole-file"] if ssh.is_local else ["--ignore-times", f"--copy-dest={basis}"]
    _rsync(ssh, "Sending", sizes, root, staging, [*options, "./", f"{ssh.host}:./"])


def fetch(ssh: Ssh, root: str, sizes: Mapping[str, int], staging: str) -> None:
    # Whole files: checksums of this machine's copies would tell the sandbox what they hold.
    _rsync(ssh, "Fetching", sizes, staging, root, ["--whole-file", f"{ssh.host}:./", "./"])


def _entering(folder: str) -> str:
    """A `cd` without quotes, which macOS's rsync would take out. printf spells what needs them."""
    spelt = re.sub(rb"[^\w./]", lambda byte: rb"\\%03o" % byte[0][0], os.fsencode(folder))
    # The last slash keeps the shell from dropping a line break at the end of the name.
    return f"IFS= && set -f && cd -- $(printf {spelt.decode()}/)"


def _rsync(
    ssh: Ssh, verb: str, sizes: Mapping[str, int], here: str, there: str, arguments: list[str]
) -> None:
    if not sizes:
        return
    command = ["rsync", "--progress", "--from0", "--files-from=-", "-e", ssh.rsync_shell()]
    command += [] if ssh.is_local else ["-z"]
    command += [f"--rsync-path={_entering(there)} && rsync", *arguments]
    with (
        tempfile.TemporaryFile() as names,
        tempfile.TemporaryFile() as errors,
        transfer_progress(f"{verb} files: {len(sizes)}", sum(sizes.values())) as advance,
    ):
        # "./" keeps a name that starts with # or ; from being read as a comment.
        names.writelines(os.fsencode(f"./{path}\0") for path in sizes)
        names.seek(0)
        with subprocess.Popen(
            command,
            cwd=here,
            env=ssh.env | {"LC_ALL": "C"},
            stdin=names,
            stdout=subprocess.PIPE,
            stderr=errors,
        ) as process:
            try:
                cancellation.adopt(process)
                assert process.stdout
                follow_progress(process.stdout, advance)
                process.wait()
            finally:
                process.terminate()
        if process.returncode:
            raise OnggiError(
                f"The transfer failed, and nothing was changed. Put this right and sync again:\n"
                f"{complaint(errors)}"
            )
