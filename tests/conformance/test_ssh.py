"""`/sync`, `/terminal`, and what editors and the newest client do over the same tunnel."""

import os
import shlex

import pytest
from websockets.exceptions import InvalidStatus

from tests.conformance import commands
from tests.conformance.client import HOME, NEWEST, Kimchi
from tests.conformance.commands import HARNESS, run, ssh, sync_down, sync_up
from tests.conformance.seats import WORKSPACE
from tests.support.repositories import git, make_repository, write_files

pytestmark = pytest.mark.timeout(600)  # It may have to wait its turn for the mirror.


@pytest.fixture(scope="module")
def alias(seat, worker):
    """The options that choose the file of aliases, which name a workspace by its id."""
    file = seat.laptop.home / ".config/kimchi/ssh_config"
    file.write_text(
        f"Host kimchi-shared-jar\nHostName {worker.host}\nUser sandbox\nLogLevel ERROR\n"
        f"ProxyCommand kimchi --ssh-proxy {worker.id}\n"
        "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n"
    )
    return ["-F", str(file)]


def test_a_command_has_its_own_streams_and_status_and_the_shell_adds_nothing(worker):
    script = 'echo "$(id -un) $HOME $PWD $KIMCHI_SANDBOX"; cat; rsync -h >/dev/null && git -v >&2'
    flags = ["-v", "-o", "SetEnv=LC_JAR=1", "-o", "ServerAliveInterval=1"]
    done = ssh(worker, f"{script}; exit 7", *flags, input="piped", status=7)
    assert done.stdout == f"sandbox {HOME} {HOME} 1\npiped"
    assert "git version" in done.stderr
    assert 'using "none"' in done.stderr


def test_the_tunnel_needs_a_token_and_closes_normally(kimchi, worker):
    with pytest.raises(InvalidStatus, match="401"):
        worker.with_token(kimchi.key).socket("ssh")
    with worker.socket("ssh") as tunnel:
        tunnel.send(b"this is not SSH\r\nSSH-0.0-nonsense\r\n")
        assert b"".join(tunnel).startswith(b"SSH-2.0-")
    assert tunnel.close_code == 1000


def test_sync_up_and_down(kimchi, worker, tmp_path):
    worker, remote = kimchi.open(WORKSPACE), f"{HOME}/synced/deep/"
    here, back, large = tmp_path / "here", tmp_path / "back", os.urandom(3 * 2**20)
    files = {"large": large, "old": b"", ".git/HEAD": b"ref", "a b/run": b"#!/bin/sh"}
    write_files(here, files | {".env": "", "dist/out": ""})
    (here / "a b/run").chmod(0o755)
    (here / "link").symlink_to("a b/run")
    assert "Number of regular files transferred: 4" in sync_up(worker, f"{here}/", remote)

    (here / "old").unlink()
    assert "deleted files: 1" in sync_up(worker, f"{here}/", remote, "--delete", "--dry-run")
    sync_down(worker, remote, f"{back}/")
    arrived = {str(path.relative_to(back)): path for path in back.rglob("*") if path.is_file()}
    assert {n: path.read_bytes() for n, path in arrived.items()} == files | {"link": b"#!/bin/sh"}
    assert (back / "link").is_symlink()
    assert os.access(back / "a b/run", os.X_OK)

    sync_up(worker, f"{here}/", remote, "--delete")
    sync_down(worker, remote, f"{back}/", "--delete")
    assert not (back / "old").exists()


@pytest.mark.one_runtime
def test_one_file_is_synced_and_the_configuration_follows_it(worker, tmp_path):
    write_files(tmp_path, {".env": "asked for"})
    sync_up(worker, f"{tmp_path}/.env", f"{HOME}/single/.env")
    commands.upload_harness(worker)
    sync_down(worker, f"{HOME}/single/.env", tmp_path / "back")
    assert (tmp_path / "back").read_text() == "asked for"
    assert ssh(worker, f"cat {HARNESS}/keybindings.json").stdout == "{}"


def test_terminal_refreshes_the_git_login_and_opens_a_shell(worker):
    assert len(worker.save_git_token("refreshed.test", "FAKE-old")) == 1
    assert worker.save_git_token("refreshed.test", "FAKE-new")[0] == 409
    done = commands.terminal(worker, "test -t 0 && echo in-$PWD; exit 5\n")
    assert (done.returncode, f"in-{HOME}" in done.stdout) == (5, True)


def test_an_editor_gets_sftp_and_forwarding_through_an_alias(worker, alias, tmp_path):
    write_files(tmp_path, {"sent": "by sftp"})
    batch = f"put {tmp_path}/sent edited\nget edited {tmp_path}/back\n"
    run(worker, ["sftp", *alias, "-b", "-", "kimchi-shared-jar"], batch)
    assert (tmp_path / "back").read_text() == "by sftp"

    greeter = (
        "import os, socket; s = socket.create_server(('127.0.0.1', 0)); "
        "print(s.getsockname()[1], flush=True); os.fork() and os._exit(0); os.closerange(0, 3); "
        "s.accept()[0].sendall(b'from inside')"
    )
    port = int(
        ssh(worker, shlex.join(["setsid", "-w", "/opt/onggi/bin/python", "-c", greeter])).stdout
    )
    forward = ["ssh", *alias, "-W", f"127.0.0.1:{port}", "kimchi-shared-jar"]
    assert run(worker, forward).stdout == "from inside"


@pytest.mark.one_runtime
def test_the_newest_client_runs_git_there_and_fetches_from_there(seat, worker, alias, tmp_path):
    worker = Kimchi(seat, NEWEST).open(WORKSPACE)
    there = f"git -C '{HOME}/reviewed' -c user.name=a -c user.email=a@example.test"
    script = f"git init -q reviewed && {there} commit -qm Reviewed --allow-empty"
    head = ssh(worker, f"{script} && {there} rev-parse HEAD").stdout
    root = make_repository(tmp_path / "local")
    fetch = ["git", "-C", root, "-c", f"core.sshCommand={shlex.join(['ssh', *alias])}", "fetch"]
    run(worker, [*fetch, f"kimchi-shared-jar:{HOME}/reviewed", "HEAD"])
    assert git(root, "rev-parse", "FETCH_HEAD") == head
