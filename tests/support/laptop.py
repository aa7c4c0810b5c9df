"""Drives the installed `onggi` command as a user would, with a home and a network of its own."""

import json
import subprocess
import sys
from pathlib import Path

from onggi_common.home.files import holding
from onggi_common.home.paths import LOCAL_PORT_RECORD
from tests.support import authority, debian
from tests.support.mirror import MIRRORS
from tests.support.network import OPEN_LITERAL

INSTALLED = Path(sys.executable).with_name("onggi")


class Process(subprocess.Popen):
    def __exit__(self, failure, *details):
        # Waiting for it could turn a failed test into a hung one.
        if failure:
            self.kill()
        super().__exit__(failure, *details)


class Laptop:
    def __init__(self, home, network, settings=None, program=INSTALLED, uid=None):
        self.home = home
        self.state = home / "onggi"
        self.network = network
        self.program = program
        self.uid = uid
        self.env = {
            "AWS_EC2_METADATA_DISABLED": "true",
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "ONGGI_HOME": str(self.state),
            "ONGGI_KIMCHI_PACKAGE": "none",
            "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
            "TERM": "xterm-256color",
            **(settings or {}),
        }
        home.mkdir(parents=True, exist_ok=True)
        (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.test\n")

    def command(self, argv, cwd=None):
        """The command line that runs any program as this laptop's user; pair it with `env`."""
        if self.uid:
            ids = [f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]
            argv = ["setpriv", *ids, *argv]
        return self.network.command(argv, cwd or self.home)

    def start(self, *arguments, cwd=None, env=None, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return Process(
            self.command([self.program, *arguments], cwd),
            env=self.env | (env or {}),
            **(pipes | {"text": True} | options),
        )

    def run(self, *arguments, cwd=None, env=None, input="", status=0, text=True):
        """Run `onggi`, and insist on the exit `status` unless it is None."""
        with self.start(*arguments, cwd=cwd, env=env, stdin=subprocess.PIPE, text=text) as process:
            stdout, stderr = process.communicate(input or None)
        assert status in (None, process.returncode), f"exit {process.returncode}: {stderr}"
        assert "Traceback (most recent" not in str(stderr), stderr
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def teleport(self, directory, *arguments):
        """Teleport without attaching; gives `workspace`, `name`, `session` and `cwd`."""
        done = self.run("teleport", "--detach", "--json", *arguments, cwd=directory)
        return json.loads(done.stdout)

    def sh(self, workspace, script, **options):
        """Run a shell script in the workspace's project directory, and give its output."""
        return self.run("exec", workspace, "--", "bash", "-c", script, **options).stdout

    def inhabit(self, monkeypatch):
        """Start its controller, and make that the server of the test's own process."""
        self.run("remote-sessions")
        monkeypatch.setenv("ONGGI_HOME", str(self.state))
        monkeypatch.setenv("HOME", str(self.home))
        for name in ("ONGGI_ENDPOINT", "ONGGI_API_KEY", "XDG_CONFIG_HOME"):
            monkeypatch.delenv(name, raising=False)

    def workspaces(self):
        return {each["id"]: each for each in self.json("remote-sessions")}

    def sessions(self, workspace):
        """Whether each is alive, by name."""
        return {each["name"]: each["alive"] for each in self.workspaces()[workspace]["sessions"]}

    def close(self):
        self.run("down")
        self.end_relays()

    def end_relays(self):
        """One that `env` or `console` started would stay as long as the tests' own shell."""
        for folder in (self.state, *self.state.glob("boxes/*")):
            if (record := folder / LOCAL_PORT_RECORD).exists():
                record.unlink()
                with holding(folder / "doorway.lock"):
                    pass


def embedded_laptop(home, network):
    """A user whose own controller lets sandboxes reach the mocks."""
    home.mkdir(parents=True, exist_ok=True)
    settings = {
        "ONGGI_COMPANY_CA": str(authority.write(home)[0]),
        "ONGGI_DEFAULT_IMAGE": str(debian.ARCHIVE),
        "ONGGI_EGRESS_INTERNAL": f"{network.MOCKS},{OPEN_LITERAL}",
        "ONGGI_MIRRORS": json.dumps(MIRRORS),
    }
    return Laptop(home, network, settings)
