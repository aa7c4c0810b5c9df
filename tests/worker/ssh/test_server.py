"""The SSH server, driven by OpenSSH through the tunnel, and by asyncssh for what ssh hides."""

import asyncio
import contextlib
import dataclasses
import os
import random
import shlex
import signal
import ssl
import subprocess
from pathlib import Path

import asyncssh
import pytest

from onggi.connection.ssh import Ssh
from tests.support.ssh_server import TOKEN, SshServer
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = SshServer(tmp_path_factory.mktemp("ssh"))
    yield server
    server.close()


@pytest.fixture
def ssh(server):
    with Ssh(server.access) as ssh:
        yield ssh


def run(ssh, *argv, input=b"", **options):
    command = ssh.command(argv, **options)
    return subprocess.run(command, env=ssh.env, input=input, capture_output=True)


def start(ssh, script):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(ssh.script(script), env=ssh.env, **pipes)


def running(pid):
    try:
        return " Z " not in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def converse(server, conversation):
    async def connected():
        options = {"known_hosts": None, "client_keys": None, "agent_path": None, "config": None}
        async with asyncssh.connect(sock=server.connect(), username="sandbox", **options) as client:
            return await conversation(client)

    return asyncio.run(connected())


def test_streams_stay_apart_and_the_status_is_the_commands(ssh):
    done = run(ssh, "sh", "-c", "cat; echo err >&2; exit 7", input=b"in")
    assert (done.returncode, done.stdout, done.stderr) == (7, b"in", b"err\n")


def test_a_signal_gives_the_shells_status(ssh):
    assert run(ssh, "sh", "-c", "kill -TERM $$").returncode == 143


def test_arguments_arrive_intact(ssh):
    words = ["", "a b", "it's", '"$HOME"', "*", "%h", "\n", "\\", "-n", "é", os.fsdecode(b"\xff'")]
    done = run(ssh, "printf", r"%s\0", *words)
    assert done.stdout.split(b"\0")[:-1] == [os.fsencode(word) for word in words]


def test_a_missing_directory_runs_nothing(ssh):
    done = run(ssh, "echo", "ran", cwd="gone")
    assert (done.returncode, done.stdout) == (1, b"")


def test_more_than_a_window_passes_both_ways_whole(ssh):
    data = random.Random(1).randbytes(40 << 20)
    done = run(ssh, "bash", "-c", "tee >(cat >&2)", input=data)
    assert (done.returncode, done.stdout == data, done.stderr == data) == (0, True, True)


def test_unread_input_does_not_hold_the_command(ssh):
    assert run(ssh, "head", "-c1", input=b"x" * (40 << 20)).stdout == b"x"


def test_a_command_starts_silently_with_the_users_environment(server, ssh):
    (server.home / ".bashrc").write_text("echo noise\n")
    done = run(ssh, "sh", "-c", "echo $PWD ${WORKER_ONLY-no}; cat /proc/self/oom_score_adj")
    raised = min(int(Path("/proc/self/oom_score_adj").read_text()) + 500, 1000)
    assert done.stdout.decode().split() == [str(server.home), "no", str(raised)]


def test_a_terminal_loses_no_output_and_ends_with_its_shell(ssh):
    done = run(ssh, "sh", "-c", "(trap '' HUP; cat <&2) & seq 50000; exit 3", tty=True)
    assert done.returncode == 3
    assert done.stdout.split()[:50000] == [b"%d" % number for number in range(1, 50001)]


def test_a_login_shell_follows_resizes_and_takes_ctrl_c(server):
    async def conversation(client):
        shell = await client.create_process(term_type="xterm", term_size=(100, 30))
        shell.stdin.write("shopt -q login_shell && echo $TERM $(stty size)\n")
        await shell.stdout.readuntil("xterm 30 100")
        shell.change_terminal_size(120, 40)
        shell.stdin.write("sh -c 'stty size; exec sleep 1000'\n")
        await shell.stdout.readuntil("40 120")
        shell.stdin.write("\x03")
        await shell.stdout.readuntil("^C")
        shell.stdin.write("exit\n")
        return (await shell.wait()).exit_status

    assert converse(server, conversation) == 130


def test_env_requests_and_signals_are_taken(server):
    async def conversation(client):
        process = await client.create_process("echo ${X-unset}; exec sleep 1000", env={"X": "1"})
        line = await process.stdout.readline()
        process.send_signal("TERM")
        return line, (await process.wait()).exit_status

    assert converse(server, conversation) == ("unset\n", 143)


@pytest.mark.parametrize("prelude", ["", "trap '' INT HUP TERM;"])
def test_a_lost_connection_ends_the_command(ssh, prelude):
    with start(ssh, f"{prelude} echo $$; sleep 1000") as process:
        pid = int(process.stdout.readline())
        process.kill()
    assert eventually(lambda: not running(pid))


def test_input_that_was_cut_off_does_not_look_complete(server, ssh):
    with start(ssh, "trap '' INT HUP; echo $$; cat; touch complete") as process:
        pid = int(process.stdout.readline())
        process.kill()
        eventually(lambda: not running(pid))
    assert not (server.home / "complete").exists()


def test_a_transfer_that_misses_its_signals_still_gets_to_clean_up(server, ssh):
    deaf = "trap '' INT HUP; rsync() { echo $$; cat; touch cleaned; }"
    with start(ssh, f"{deaf} && rsync --server .") as process:
        pid = int(process.stdout.readline())
        process.kill()
        eventually(lambda: not running(pid))
    assert (server.home / "cleaned").exists()


def test_the_server_leaves_when_idle_and_jobs_stay(tmp_path):
    server = SshServer(tmp_path, impatient=True)
    ssh = Ssh(server.access)
    with start(ssh, "sleep 1; nohup sleep 1000 >/dev/null 2>&1 & echo $!") as process:
        eventually(lambda: server.paths)
        server.start()
        pid = int(process.stdout.readline())
    try:
        assert server.process.wait() == 0
        assert running(pid)
    finally:
        os.kill(pid, signal.SIGKILL)
        server.close()


def test_scp_copies_over_sftp(server, ssh, tmp_path):
    (tmp_path / "file").write_text("over sftp")
    options = shlex.split(ssh.rsync_shell())[1:]
    subprocess.run(
        ["scp", *options, tmp_path / "file", f"{ssh.host}:copy"], env=ssh.env, check=True
    )
    assert (server.home / "copy").read_text() == "over sftp"


def test_no_agent_is_forwarded_even_when_asked(ssh, tmp_path):
    command = ssh.script("echo ${SSH_AUTH_SOCK-none}")
    agent = ["ssh-agent", "ssh", "-A", "-oIdentityAgent=SSH_AUTH_SOCK"]
    done = subprocess.run([*agent, *command[1:]], env=ssh.env, capture_output=True)
    assert done.stdout == b"none\n"


def test_our_ssh_takes_nothing_from_the_users_setup(server, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", "agent.sock")
    monkeypatch.setenv("ONGGI_GUEST", "private")
    ssh = Ssh(server.access)
    command = ssh.command(["true"])
    done = subprocess.run(["ssh", "-vG", *command[1:]], env=ssh.env, capture_output=True, text=True)
    settings = done.stdout.splitlines()
    read = [line.split()[-1] for line in done.stderr.splitlines() if "Reading config" in line]
    assert read == ["/dev/null"]
    assert {"forwardagent no", "identityagent none", "userknownhostsfile /dev/null"} < {*settings}
    assert [line for line in settings if line.startswith(("identityfile", "sendenv"))] == [
        "identityfile /dev/null",
        "sendenv ONGGI_GUEST",
    ]
    assert ssh.env["ONGGI_GUEST"] == ""  # Its value is ours, and never the user's.
    assert "SSH_AUTH_SOCK" not in ssh.env
    assert TOKEN not in " ".join(command) + ssh.rsync_shell()


def test_the_tunnel_imports_nothing_from_the_users_directory(ssh, tmp_path, monkeypatch):
    (tmp_path / "websockets.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    ssh.env["PYTHONPATH"] = str(tmp_path)
    assert run(ssh, "true").returncode == 0


def test_an_awkward_interpreter_path_is_safe_in_rsync(server, ssh, tmp_path):
    python = tmp_path / 'it\'s "a" %h $python'
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(ssh.env["ONGGI_PYTHON"])} "$@"\n')
    python.chmod(0o755)
    command = ["rsync", "-e", ssh.rsync_shell(), python, f"{ssh.host}:sent"]
    subprocess.run(command, env=ssh.env | {"ONGGI_PYTHON": str(python)}, check=True)
    assert (server.home / "sent").read_text() == python.read_text()


def test_a_refusal_is_shown_as_text(server):
    done = run(Ssh(dataclasses.replace(server.access, token="wrong"), transfer=True), "true")
    assert done.returncode == 255
    assert done.stderr == b"Cannot reach the workspace: Wrong \\x1b[31mtoken\n"
    assert server.paths[-1] == "/w/id/ssh?transfer=true"


def test_the_token_goes_only_to_a_verified_server(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=x -addext subjectAltName=DNS:onggi.test"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with contextlib.closing(SshServer(tmp_path, tls=tls)) as server:
        ssh = Ssh(server.access)
        misnamed = Ssh(dataclasses.replace(server.access, url="https://other.test/w/id"))
        assert b"certificate verify failed" in run(ssh, "true").stderr
        ssh.env["SSL_CERT_FILE"] = misnamed.env["SSL_CERT_FILE"] = str(certificate)
        assert b"mismatch" in run(misnamed, "true").stderr
        assert server.paths == []
        assert run(ssh, "true").returncode == 0
