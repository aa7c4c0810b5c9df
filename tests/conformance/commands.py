"""The stock client's slash commands: its order of calls, and its ssh and rsync command lines."""

import contextlib
import fnmatch
import json
import shlex
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed

from tests.conformance.client import HOME, session_name, succeeded
from tests.support.api import read_until
from tests.support.repositories import git

HARNESS = ".config/kimchi/harness"
AUTHOR = {"name": "Kim Chi", "email": "kim@example.test"}
UNCHECKED = ["-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null"]
_PROXY = "ProxyCommand=kimchi --ssh-proxy %h"
_PRIVATE = (".env", ".env.*", ".envrc")
_LITTER = (*_PRIVATE, ".DS_Store", "*.log", "*.tmp")
_BUILT = ("node_modules", "dist", "build", ".next", "target", "__pycache__", ".venv", "venv")
SYNC_EXCLUDES = (*(f"{name}/" for name in _BUILT), *_LITTER, ".kimchi/")
OVERLAY_EXCLUDES = (".git/", *_PRIVATE, ".kimchi/")


def run(worker, argv, input="", status=0):
    seat = worker.kimchi.seat
    seat.address_of(worker.host)
    # The client hands its key to the programs that it starts.
    own = {"KIMCHI_API_KEY": worker.kimchi.key, "STOCK_GENERATION": worker.kimchi.generation}
    done = subprocess.run(
        seat.laptop.command(argv), env=seat.env | own, input=input, capture_output=True, text=True
    )
    assert status in (None, done.returncode), f"{argv}: exit {done.returncode}: {done.stderr}"
    return done


@contextlib.contextmanager
def _scratch_file(lines=()):
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(f"{line}\n" for line in lines)
        file.flush()
        yield file.name


@contextlib.contextmanager
def _ssh_command():
    with _scratch_file() as known:
        checks = ("StrictHostKeyChecking=accept-new", f"UserKnownHostsFile={known}")
        yield [
            "ssh",
            *(word for each in (_PROXY, *checks, "BatchMode=yes") for word in ("-o", each)),
        ]


def ssh(worker, script, *flags, **options):
    with _ssh_command() as command:
        return run(worker, [*command, *flags, f"sandbox@{worker.host}", script], **options)


def rsync(worker, list_flag, lines, *arguments):
    with _ssh_command() as command, _scratch_file(lines) as listed:
        shell = shlex.join([*command, "-o", "ServerAliveInterval=15"])
        flags = ["-az", "--progress", "--stats", "--partial", list_flag, listed, "-e", shell]
        return run(worker, ["rsync", *flags, *arguments]).stdout


def upload(worker, source, files, destination, *flags):
    ssh(worker, f"mkdir -p {destination}")
    target = f"sandbox@{worker.host}:{destination}"
    return rsync(worker, "--files-from", files, *flags, f"{source}/", target)


def untracked(root):
    names = git(root, "ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1]
    return [n for n in names if not any(fnmatch.fnmatch(Path(n).name, p) for p in _LITTER)]


def _upload_tree(worker, root, cwd):
    tracked = [n for n in git(root, "ls-files", "-z").split("\0")[:-1] if (root / n).exists()]
    inner = [p.relative_to(root) for p in (root / ".git").rglob("*") if p.is_file()]
    upload(worker, root, [*tracked, *untracked(root), *inner], cwd)


def overlay(worker, root, session):
    changed = git(root, "diff", "-z", "--name-only", "--diff-filter=d", "HEAD").split("\0")[:-1]
    files = [name for name in (*changed, *untracked(root)) if not name.startswith(".kimchi/")]
    flags = [f"--exclude={pattern}" for pattern in OVERLAY_EXCLUDES]
    flags += ["--delete"] * session["freshClone"]
    upload(worker, root, files, f"{session['cwd'].rstrip('/')}/", *flags)


def upload_harness(worker):
    folder = worker.kimchi.seat.laptop.home / HARNESS
    sent = ("settings.json", "keybindings.json", "themes/", "models.json")
    upload(worker, folder, [name for name in sent if (folder / name).exists()], f"{HOME}/{HARNESS}")


def teleport(kimchi, name, root, history=None, git_login=None):
    """Gives the worker, the new session's name, and the reply that made it."""
    worker, cwd = kimchi.open(name), f"{HOME}/{root.name}/"
    worker.wait_until_ready()
    with ThreadPoolExecutor(5) as pool:
        steps = [
            pool.submit(
                lambda: succeeded(worker.call("PUT", "gitidentity", json={"user": AUTHOR}))
            ),
            pool.submit(lambda: git_login and worker.save_git_token(*git_login)),
            pool.submit(_upload_tree, worker, root, cwd),
            pool.submit(upload_harness, worker),
            pool.submit(worker.sessions),
        ]
    for step in steps:
        step.result()
    session = session_name("pty")
    created = worker.create_session(session, history, agentMode="PTY", cwd=cwd)
    assert created.status_code == 201, created.text
    return worker, session, created.json()


def sync_up(worker, source, destination, *flags):
    folder = source.endswith("/")
    ssh(worker, f"mkdir -p {destination if folder else Path(destination).parent}")
    operands = source, f"sandbox@{worker.host}:{destination}"
    return rsync(worker, "--exclude-from", SYNC_EXCLUDES * folder, *flags, *operands)


def sync_down(worker, source, destination, *flags, excludes=SYNC_EXCLUDES):
    operands = f"sandbox@{worker.host}:{source}", destination
    return rsync(worker, "--exclude-from", excludes * source.endswith("/"), *flags, *operands)


def terminal(worker, typed):
    """`-tt` stands for the user's own terminal."""
    options = ["-o", _PROXY, *UNCHECKED, "-o", "LogLevel=ERROR"]
    return run(worker, ["ssh", "-tt", *options, f"sandbox@{worker.host}"], typed, status=None)


def remote_sessions(kimchi):
    """Each workspace's sessions, by its id. It signs in to all of them at once."""

    def look(record):
        return record["id"], kimchi.authenticate(record["id"], record["description"]).sessions()

    with ThreadPoolExecutor(8) as pool:
        return dict(pool.map(look, kimchi.workspaces().values()))


@contextlib.contextmanager
def attached(worker, session, cols=120, rows=35, **options):
    with worker.connect(session, **options) as socket:
        for height in (rows + 1, rows):
            socket.send(f"\x1b[RESIZE:{cols};{height}]".encode())
        yield socket


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        read_until(socket, b"never printed")
    return closed.value.rcvd and closed.value.rcvd.code


def how_started(worker, cwd):
    """What the sandbox's `kimchi` wrote down when it started there."""
    return json.loads(ssh(worker, f"cat ~/started-in-{Path(cwd).name}.json").stdout)
