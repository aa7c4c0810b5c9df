"""A real terminal for tests: a tmux server on a private socket, with one pane running a shell."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.waiting import eventually

PROMPT = "laptop>"
_SETTINGS = "set -g status off\nset -g escape-time 0\nset -g default-terminal xterm-256color\n"


class Tmux:
    """The shell outlives each command, so a test can see how a command left the terminal."""

    def __init__(self, env, cols=100, rows=30):
        # Not under pytest's directory, whose path can be too long for a socket.
        self._directory = Path(tempfile.mkdtemp(prefix="onggi-tmux-"))
        (self._directory / "conf").write_text(_SETTINGS)
        self._env = env | {"LANG": "C.UTF-8"}
        shell = ["env", f"PS1={PROMPT} ", "HISTFILE=", "bash", "--norc", "--noprofile"]
        self("-f", self._directory / "conf", "new-session", "-d", "-x", cols, "-y", rows, *shell)
        try:
            self.wait_for(PROMPT)
        except BaseException:
            self.close()
            raise

    def __call__(self, *arguments, input=None):
        command = ["tmux", "-u", "-S", self._directory / "socket", *arguments]
        done = subprocess.run(
            list(map(str, command)), env=self._env, input=input, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def start(self, argv):
        """Run a command on a clear screen. When it ends, the shell prints `status=N`."""
        script = self._directory / "command"
        script.write_text(f"clear; {shlex.join(map(os.fspath, argv))}; echo status=$?\n")
        self.enter(f"clear; echo starting-$((6 * 7)); read; . {script}")
        self.wait_for("starting-42")
        self.press("Enter")
        eventually(lambda: "starting-42" not in self.text())

    def enter(self, line):
        self("send-keys", "-l", "--", line + "\r")

    def press(self, *keys):
        self("send-keys", *keys)

    def send(self, data):
        self("send-keys", "-H", *(f"{byte:02x}" for byte in data))

    def paste(self, data):
        self("load-buffer", "-", input=data)
        self("paste-buffer", "-p", "-r", "-d")

    def resize(self, cols, rows):
        self("resize-window", "-x", cols, "-y", rows)

    def lines(self, *options):
        return [line.rstrip() for line in self("capture-pane", "-p", *options).splitlines()]

    def text(self):
        return "\n".join(self.lines())

    def state(self, *names):
        """tmux's format variables, such as `cursor_x` and `alternate_on`, as numbers."""
        template = " ".join(f"#{{{name}}}" for name in names)
        return tuple(map(int, self("display-message", "-p", template).split()))

    def picture(self):
        """Everything that can be seen: text, colours and the cursor."""
        return self.lines("-e"), self.state("cursor_x", "cursor_y", "cursor_flag")

    def wait_until(self, check):
        try:
            return eventually(check)
        except AssertionError:
            raise AssertionError(f"never became true; the screen:\n{self.text()}") from None

    def wait_for(self, text):
        self.wait_until(lambda: text in self.text())

    def close(self):
        self("kill-server")
        shutil.rmtree(self._directory)
