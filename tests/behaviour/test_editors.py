"""Plain OpenSSH programs, `onggi code` and `onggi forward` against a real workspace."""

import re
import shlex
import signal
import subprocess
import sys

import pytest

from tests.support.repositories import make_repository

# Echoes a line on each loopback address.
SERVERS = """
import socket, socketserver, threading
class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            self.wfile.write(line)
class Six(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
four, six = socketserver.ThreadingTCPServer(("127.0.0.1", 3004), Echo), Six(("::1", 3006), Echo)
threading.Thread(target=four.serve_forever).start()
print(flush=True)
six.serve_forever()
"""
CALLER = """
import socket, sys
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as peer:
    for _ in range(2):
        try:
            peer.sendall(b"ping\\n")
            print(peer.recv(5).decode(), end="")
        except ConnectionError:
            break
"""


@pytest.fixture(scope="module")
def workspace(laptop):
    if endpoint := laptop.env.get("ONGGI_ENDPOINT"):
        laptop.run("login", endpoint)
    laptop.run("ssh-config", "--yes")
    made = laptop.teleport(make_repository(laptop.home / "project"))["workspace"]
    laptop.run("rename", made, "My App")
    return made


def desktop(laptop, script, status=0):
    """Runs a script with none of the shell's settings. ssh ignores HOME, hence -F."""
    config = laptop.home / ".ssh/config"
    prelude = f"set -e; F={shlex.quote(f'-F{config}')}; "
    done = subprocess.run(
        laptop.command(["bash", "-c", prelude + script]),
        env={"PATH": laptop.env["PATH"]},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def test_plain_programs_reach_a_sleeping_workspace_by_its_pinned_key(laptop, workspace):
    laptop.run("hibernate", workspace, "--yes")
    assert [each["host"] for each in laptop.json("ssh-config")] == ["onggi-my-app"]
    assert laptop.workspaces()[workspace]["status"] == "hibernated"
    script = """
        echo 'echo one > one' | ssh $F -T onggi-my-app bash
        scp -q $F onggi-my-app:one one
        echo 'put one two' | sftp $F -b - onggi-my-app >/dev/null
        rsync -e "ssh $F" onggi-my-app:two two
        GIT_SSH_COMMAND="ssh $F" git clone -q onggi-my-app:project clone
        cat two clone/README.md
    """
    assert desktop(laptop, script) == "one\nhello\n"

    laptop.run("fork", workspace, "--name", "copy")
    known = laptop.state / "ssh/known_hosts"
    keys = dict(line.split(" ", 1) for line in known.read_text().splitlines())
    assert keys["onggi-copy"] != keys["onggi-my-app"]
    assert desktop(laptop, "ssh $F onggi-copy cat one") == "one\n"
    known.write_text(f"onggi-copy {keys['onggi-my-app']}\n")
    assert "Host key verification failed" in desktop(laptop, "ssh $F onggi-copy true", 255)
    laptop.run("delete", "copy", "--yes")
    assert "onggi-copy" not in (laptop.state / "ssh/config").read_text()


@pytest.mark.one_runtime
def test_code_opens_the_project(laptop, workspace):
    programs = laptop.home / "programs"
    programs.mkdir()
    (programs / "code").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (programs / "code").chmod(0o755)
    done = laptop.run("code", workspace, env={"PATH": f"{programs}:{laptop.env['PATH']}"})
    folder = "vscode-remote://ssh-remote+onggi-my-app/home/sandbox/project"
    assert done.stdout.splitlines() == ["--folder-uri", folder]


def test_forwarded_ports_outlast_sleep_and_do_not_end_it(laptop, workspace):
    def call(port):
        return subprocess.check_output(laptop.command([sys.executable, "-c", CALLER, port]))

    with laptop.start("forward", workspace, "0:3004", "0:3006") as forward:
        four, six = (re.search(r":(\d+)", forward.stdout.readline())[1] for _ in range(2))
        with laptop.start("exec", workspace, "--", "/opt/onggi/bin/python", "-c", SERVERS) as dev:
            dev.stdout.readline()
            assert call(four) == call(six) == b"ping\nping\n"
            laptop.run("hibernate", workspace, "--yes")
        assert laptop.workspaces()[workspace]["status"] == "hibernated"
        assert call(four) == b""
        assert laptop.workspaces()[workspace]["status"] == "ready"
        forward.send_signal(signal.SIGINT)
        said = forward.communicate()[1]
    assert "Nothing answered on port 3004" in said
    assert "Traceback" not in said
