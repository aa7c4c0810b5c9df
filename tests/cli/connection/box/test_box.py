"""The parts of reaching an `ssh://` box that need no network."""

import json
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from onggi.commands.app import app
from onggi.connection.box import handshake
from onggi.connection.box.client import BoxClient
from onggi.connection.box.socket_paths import PLAIN, plain_directory
from onggi.errors import OnggiError, OutdatedServerError, UnreachableError
from onggi.state import servers
from onggi.state.ssh_address import SshAddress
from onggi_common.protocol import PROTOCOL

pytestmark = pytest.mark.usefixtures("home")

KILN = SshAddress("kiln")


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def greet(home, address=KILN):
    env = {"HOME": str(home), "PATH": "/nowhere"}
    script = handshake.script(address, "start")
    done = subprocess.run(["/bin/sh"], input=script, env=env, capture_output=True, text=True)
    return handshake.read_answer(address, "start", f"noise {{{done.stdout}goodbye")


def test_onggi_is_found_off_the_path_or_where_the_address_says(home):
    answer = {"protocol": PROTOCOL, "version": "1"}
    odd = home / "it's $here/onggi"
    for path, address in ((odd, SshAddress("kiln", program=str(odd))), (home / "bin/onggi", KILN)):
        program(path, f"echo Installing >&2; echo '{handshake.MARK}{json.dumps(answer)}'")
        assert greet(home, address) == answer


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo 'Error: No such option: --for-ssh' >&2; exit 2", "No such option: --for-ssh"),
        (f"""echo '{handshake.MARK}{{"protocol": 1, "version": "0.1.0"}}'""", "too old"),
        ("echo 'no Python' >&2; exit 1", "no Python"),
    ],
)
def test_an_onggi_that_cannot_serve_is_explained(home, script, message):
    program(home / ".local/bin/onggi", script)
    with pytest.raises(OnggiError, match=message):
        greet(home)


def test_a_refused_login_is_not_tried_again_and_again_in_the_background(home, monkeypatch):
    program(home / "bin/ssh", f'echo "$*" >> {home}/calls; echo Permission denied >&2; exit 255')
    monkeypatch.setenv("PATH", str(home / "bin"))
    box = BoxClient("ssh://kiln")
    for may_ask in (False, False, True):
        with pytest.raises(UnreachableError, match=r"Permission denied\. Try `ssh kiln`"):
            box.ensure(may_ask=may_ask)
    calls = (home / "calls").read_text().splitlines()
    assert ["BatchMode=yes" in call for call in calls] == [True, False]


def test_an_awkward_folder_gets_a_path_that_ssh_takes(home):
    awkward = home / ("100%h: $x " * 12)
    awkward.mkdir()
    plain = plain_directory(awkward)
    assert plain.samefile(awkward)
    assert PLAIN.fullmatch(f"{plain}/controller.sock")
    plain.unlink()
    assert plain_directory(Path("/home/me/.local/state")) == Path("/home/me/.local/state")


@pytest.fixture
def old_box(home, monkeypatch):
    """Saves a box that answers as 0.2.0 does. Its ssh is a shell on this machine."""
    script = f"""
        echo "$2" >> {home}/actions
        case $2 in
          *=down) answer='"stopped": true';;
          *=work) answer='"error": "this Onggi is older than yours", "passing": false';;
          *) answer='"checks": []';;
        esac
        echo '{handshake.MARK}{{"protocol": 1, "version": "0.1.0",' "$answer}}"
    """
    program(home / "old/onggi", script)
    program(home / "bin/ssh", "exec /bin/sh")
    monkeypatch.setenv("PATH", str(home / "bin"))
    servers.save(server := servers.Server(f"ssh://kiln{home}/old/onggi"))
    return server.url


def test_an_old_box_is_refused_and_doctor_says_why(old_box):
    with pytest.raises(OutdatedServerError):
        BoxClient(old_box).ensure()
    checks = json.loads(CliRunner().invoke(app, ["doctor", "--json"]).stdout)
    assert "too old" in next(each["detail"] for each in checks if each["name"] == "server")


def test_down_stops_an_old_box(old_box, home):
    CliRunner().invoke(app, ["down", "--yes"], catch_exceptions=False)
    assert (home / "actions").read_text().split() == ["--for-ssh=work", "--for-ssh=down"]
