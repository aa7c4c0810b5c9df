"""What editors need of a workspace's SSH server: sftp and TCP forwarding."""

import subprocess
import sys

import pytest

from tests.support.repositories import make_repository

pytestmark = pytest.mark.one_runtime

# Runs an OpenSSH program with the SDK's options for the workspace.
OPENSSH = """
import os, shlex, sys
from onggi.api.client import Client
from onggi.connection.ssh import Ssh
workspace, program, *arguments = sys.argv[1:]
ssh = Ssh(Client().access(workspace))
os.execvpe(program, [program, *shlex.split(ssh.rsync_shell())[1:], *arguments], ssh.env)
"""
GREETER = """
import socket
with socket.create_server(("127.0.0.1", 0)) as server:
    print(server.getsockname()[1], flush=True)
    server.accept()[0].sendall(b"hello from inside")
"""
HOST = "sandbox@workspace"


@pytest.fixture(scope="module")
def workspace(laptop):
    return laptop.teleport(make_repository(laptop.home / "project"))["workspace"]


def openssh(laptop, *arguments, input=""):
    command = laptop.command([sys.executable, "-c", OPENSSH, *arguments])
    done = subprocess.run(command, env=laptop.env, input=input, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_sftp_reads_and_writes_the_home(laptop, workspace):
    batch = "get project/README.md fetched\nput fetched project/sent\n"
    openssh(laptop, workspace, "sftp", "-b", "-", HOST, input=batch)
    assert laptop.sh(workspace, "cat sent") == "hello\n"


def test_a_port_of_the_sandbox_can_be_forwarded(laptop, workspace):
    with laptop.start("exec", workspace, "--", "/opt/onggi/bin/python", "-c", GREETER) as greeter:
        port = int(greeter.stdout.readline())
        heard = openssh(laptop, workspace, "ssh", "-W", f"127.0.0.1:{port}", HOST)
    assert heard == "hello from inside"
