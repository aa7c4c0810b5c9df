"""A real PostgreSQL server in a test network."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.support.waiting import eventually

NOBODY = 65534
PASSWORD = "made-up-password"


class Postgres:
    def __init__(self, network, address, port=5432):
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        # PostgreSQL refuses to run as root, and cannot enter pytest's folders as anyone else.
        self._directory = directory = Path(tempfile.mkdtemp(prefix="onggi-postgres-"))
        os.chown(directory, NOBODY, NOBODY)
        (directory / "password").write_text(PASSWORD)
        (directory / "password").chmod(0o644)
        drop = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        data = directory / "data"
        initialise = [programs / "initdb", "--no-sync", "--encoding=UTF8", "--no-locale", data]
        initialise += ["--username=onggi", f"--pwfile={directory / 'password'}"]
        subprocess.run([*drop, *initialise], check=True, capture_output=True, cwd="/")
        (data / "pg_hba.conf").write_text("host all all all scram-sha-256\n")
        server = [programs / "postgres", "-D", data, "-h", address, "-p", str(port), "-F", "-k", ""]
        self._command = network.command([*drop, "--pdeathsig=QUIT", *server])
        self._probe = network.command(
            [programs / "pg_isready", "-q", "-h", address, "-p", str(port)]
        )
        self.url = f"postgresql://onggi:{PASSWORD}@{address}:{port}/postgres"
        self.start()

    def start(self):
        self._server = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        eventually(lambda: subprocess.run(self._probe).returncode == 0)

    def stop(self):
        self._server.send_signal(signal.SIGINT)
        self._server.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self._directory)
