"""deploy/onggi.service. Tests may not manage this machine's services, so one plays systemd."""

import configparser
import contextlib
import shlex
import subprocess
from pathlib import Path

from tests.support.laptop import INSTALLED
from tests.support.repositories import make_repository
from tests.support.waiting import eventually

UNIT = Path(__file__).parents[2] / "deploy/onggi.service"
TEXT = UNIT.read_text().replace("/usr/local/bin/onggi", str(INSTALLED))


def test_systemd_understands_every_line_of_the_unit(tmp_path):
    (copy := tmp_path / UNIT.name).write_text(TEXT)
    done = subprocess.run(["systemd-analyze", "verify", copy], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert UNIT.name not in done.stderr  # a line that it ignores is only a warning


def test_restarting_the_unit_spares_the_sandboxes(new_laptop):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(TEXT)
    service = unit["Service"]
    assert (service["KillMode"], service["OOMPolicy"]) == ("process", "continue")
    assert "ExecStop" not in service
    laptop = new_laptop()
    _, *arguments = shlex.split(service["ExecStart"].replace("$SERVE_OPTIONS", "--port 0"))

    @contextlib.contextmanager
    def started():
        with laptop.start(*arguments) as main:
            try:
                assert any("listening on" in line for line in main.stderr)
                yield
            finally:
                main.terminate()  # all that KillMode=process does
        assert main.returncode == 0

    script = "until [ -e ~/go ]; do sleep 0.05; done; touch ~/survived; exec sleep infinity"
    with started():
        project = make_repository(laptop.home / "jar")
        workspace = laptop.teleport(project, "--", "bash", "-c", script)["workspace"]
    with started():
        eventually(lambda: "survived" in laptop.sh(workspace, "touch ~/go; ls ~"))
        assert [each["alive"] for each in laptop.workspaces()[workspace]["sessions"]] == [True]
