"""The CLI and a sandbox's helpers at different versions, and the ways that a helper can end."""

import contextlib
import subprocess
import sys
from types import SimpleNamespace

import pytest

from onggi.connection import helper
from onggi.connection.helper import HelperEndedError, VersionError
from onggi.conversations.helper import AgentHelper
from onggi.errors import OnggiError, UnreachableError
from onggi.sdk import files
from onggi.transfer.baseline.record import Baseline
from onggi.transfer.pull import first_baseline
from onggi.workspaces import unpulled
from onggi_common.helpers import VERSION
from tests.support.pulling import pull, sync_tree
from tests.support.trees import WORKSPACE, LocalShell, ends_fixture, snapshot  # noqa: F401

RESTART = r"^The workspace was started by an earlier Onggi\. .*`onggi hibernate REF`.*again\.$"
UPGRADE = "newer Onggi. Upgrade"
REFUSALS = {
    "unversioned": (HelperEndedError, "did not start.*too many values.*`onggi hibernate REF`"),
    "older": (VersionError, RESTART),
    "newer": (VersionError, UPGRADE),
}
# Each helper of 0.2.0 fails in this way on today's command line or first request.
UNVERSIONED = [sys.executable, "-c", "(directory,) = 'too', 'many'"]


def sandbox_files():
    api = SimpleNamespace(access=lambda _: None)
    connection = SimpleNamespace(working=lambda: contextlib.nullcontext(api))
    return files.Files(connection, WORKSPACE, ".")


def ask_agents(ends):
    with AgentHelper(ends.ssh) as agents:
        with contextlib.suppress(OnggiError):  # as a teleport does for its first question
            agents.ask("export", agent=["pi", None], cwd=str(ends.remote), id="none")
        agents.ask("list", described={}, directories=[], root=str(ends.remote))


def examine(ends):
    return unpulled.examine(ends.ssh, SimpleNamespace(id=WORKSPACE, directory=str(ends.remote)))


USES = {
    "teleport": lambda ends: ends.teleport(),
    "pull": pull,
    "uploads": lambda ends: first_baseline.adopt(ends.ssh, WORKSPACE, "other", ends.local),
    "unpulled": examine,
    "sync up": lambda ends: sync_tree(ends, up=True),
    "sync down": lambda ends: sync_tree(ends, up=False),
    "conversations": ask_agents,
    "read": lambda ends: sandbox_files().read(ends.remote / "a.txt"),
    "write": lambda ends: sandbox_files().write(ends.remote / "a.txt", bytes(2**20)),
    "list": lambda ends: sandbox_files().list(ends.remote),
}


@pytest.fixture
def edited(ends, monkeypatch):
    """A teleported project with an edit at each end."""
    monkeypatch.setattr(LocalShell, "__enter__", lambda self: self, raising=False)
    monkeypatch.setattr(LocalShell, "__exit__", lambda *_: None, raising=False)
    for module in (files, unpulled):
        monkeypatch.setattr(module, "Ssh", lambda _: ends.ssh)
    ends.teleport()
    ends.here("echo here >>a.txt")
    ends.there("echo there >>b.txt")
    return ends


def everything(ends):
    baselines = [each.read() for each in Baseline.all_of(WORKSPACE)]
    return snapshot(ends.local), snapshot(ends.sandbox), baselines


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("sandbox", REFUSALS)
def test_a_sandbox_of_another_version_is_refused_before_any_change(
    edited, monkeypatch, use, sandbox
):
    if sandbox == "unversioned":
        monkeypatch.setattr(edited.ssh, "command", lambda _: UNVERSIONED)
    else:
        monkeypatch.setattr(helper, "VERSION", VERSION + (1 if sandbox == "older" else -1))
    before = everything(edited)
    kind, words = REFUSALS[sandbox]
    with pytest.raises(kind, match=words):
        USES[use](edited)
    assert everything(edited) == before


@pytest.mark.parametrize(
    "command",
    ["trees project", "trees.returning project", "trees.uploads tell x", "ssh.syncing 1", "agents"],
)
def test_a_cli_from_before_the_greeting_is_told_to_upgrade(tmp_path, command):
    module, *arguments = command.split()
    argv = [sys.executable, "-m", f"onggi_worker.{module}", *arguments]
    done = subprocess.run(argv, env={"HOME": str(tmp_path)}, input=b"", capture_output=True)
    assert (done.returncode, done.stdout, snapshot(tmp_path)) == (1, b"", {})
    assert UPGRADE in done.stderr.decode()


def test_a_deletion_is_only_warned_that_an_old_sandbox_was_not_checked(edited, monkeypatch):
    monkeypatch.setattr(edited.ssh, "command", lambda _: UNVERSIONED)
    workspace = SimpleNamespace(id=WORKSPACE, name="old", status="ready", directory=None)
    (warning,) = unpulled.warnings(SimpleNamespace(access=lambda _: None), workspace)
    assert warning.startswith("old was not checked for work that has not been pulled: ")
    assert "`onggi hibernate REF`" in warning


@pytest.mark.parametrize(
    ("script", "is_lost", "words"),
    [
        ("echo no route >&2; exit 255", True, "ended early.*no route"),
        ("kill -9 $$", False, "did not start"),
        ("echo MemoryError >&2; exit 1", False, "did not start.*MemoryError"),
        # A helper that fails after its greeting is broken, not old.
        ('"$@" </dev/null; echo a fault >&2; exit 1', False, "ended early.*a fault"),
        ('echo "Welcome, from a start-up file"; "$@"', False, "makes no sense"),
    ],
)
def test_other_failures_are_not_taken_for_an_old_sandbox(ends, script, is_lost, words):
    command = ends.ssh.command
    ends.ssh.command = lambda argv: ["sh", "-c", script, "sh", *command(argv)]
    with pytest.raises(OnggiError, match=words) as raised:
        ask_agents(ends)
    assert isinstance(raised.value, UnreachableError) == is_lost
