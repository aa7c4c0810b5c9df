"""Where a row runs: scratch homes and network namespaces, each made when it is first used."""

import contextlib
import functools
import subprocess
import tempfile
from pathlib import Path

from tests.support.box import Box
from tests.support.network import Network

_FAST_SSH = "Ciphers aes128-gcm@openssh.com\nKexAlgorithms curve25519-sha256\n"


class Stage(contextlib.ExitStack):
    """`callback` and `enter_context` tidy up a row's own things when the row ends."""

    def __init__(self):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="onggi-bench-")))

    @functools.cached_property
    def network(self):
        """For mocks, as in the tests. The laptop below is not in it."""
        return self._closing(Network(self.folder))

    @functools.cached_property
    def box(self):
        """A machine with an OpenSSH server, a veth pair away from the laptop."""
        box = self._closing(Box(self.folder))
        with (box.laptop.home / ".ssh/config").open("a") as config:
            config.write(_FAST_SSH)
        return box

    @functools.cached_property
    def laptop(self):
        """Has a running embedded controller, and reaches the box with `ssh kiln`."""
        laptop = self._closing(self.box.laptop)
        laptop.run("remote-sessions")
        return laptop

    def run(self, *argv, cwd=None):
        """Runs any program as the laptop's user, insists on success, and gives its output."""
        done = subprocess.run(
            self.laptop.command(argv, cwd),
            env=self.laptop.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{argv}: {done.stderr}"
        return done.stdout

    def _closing(self, thing):
        return self.enter_context(contextlib.closing(thing))
