"""Which of the user's user-wide secrets a repository may use. Its first use of each is confirmed.

A repository is known by what the user chose: its place on this machine, or the address to clone.
Nothing in its files can make it pass for another.
"""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from onggi import consent
from onggi.client import Client
from onggi.errors import UsageError
from onggi.output import confirm, interactive, note, warn
from onggi.records import Secret, Workspace
from onggi.trees.git import reported, repository_root
from onggi_common.trees.config import without_credentials
from onggi_common.trees.git import git


@dataclass(frozen=True)
class Borrower:
    label: str
    # Its remote at the time, so that another clone in the same place is asked about afresh.
    origin: str = ""


def borrower_at(directory: Path) -> Borrower:
    directory = directory.resolve()
    root = repository_root(directory)
    # A copied .git can name any folder as its working tree (core.worktree).
    if not root or not any(map(root.samefile, (directory, *directory.parents))):
        return Borrower(str(directory))
    with reported():
        origin = git(root, "config", "--get", "remote.origin.url", absent_ok=True).strip()
    return Borrower(str(root), ascii(without_credentials(origin)))


def choose(
    client: Client, directory: Path, clone: str | None, into: Workspace | None, *, yes: bool
) -> tuple[Secret, ...]:
    """Those to lend to the workspace that a teleport is about to fill."""
    if not (secrets := [each for each in client.secrets() if not each.workspace_id]):
        return ()
    borrower = Borrower(without_credentials(clone) or "") if clone else borrower_at(directory)
    chosen = []
    for secret in secrets:
        if secret.problem:
            warn(secret.problem)
        elif into and into.id in secret.allowed_in:
            _check_newcomer(
                client, borrower, secret, into, yes=yes, at=None if clone else directory
            )
        elif agrees(client, borrower, secret, yes=yes):
            chosen.append(secret)
        else:
            note(
                f"Secret {secret.name} is withheld, as you have not allowed it for this "
                f"repository; `onggi secret allow {secret.name}` does."
            )
    return tuple(chosen)


def agrees(client: Client, borrower: Borrower, secret: Secret, *, yes: bool) -> bool:
    """The remembered answer, else a new one. With no way to ask: no, for this once."""
    answer = consent.remembered(_key(client, borrower, secret))
    if answer is None and (yes or interactive()):
        hosts = ", ".join(secret.hosts)
        answer = confirm(f"Let {borrower.label} use your secret {secret.name} at {hosts}?", yes=yes)
        remember(client, borrower, secret, answer)
    return bool(answer)


def remember(client: Client, borrower: Borrower, secret: Secret, answer: bool) -> None:
    consent.remember(_key(client, borrower, secret), answer)


def borrower_in(client: Client, workspace: Workspace, directory: Path) -> Borrower | None:
    """The repository at `directory`, if it is the one that was sent to this workspace."""
    borrower = borrower_at(directory)
    last = client.last_workspace(directory)
    # A directory also remembers the workspace of a --git-repo clone that was made from it.
    same = (
        last and last.id == workspace.id and Path(last.directory).name == Path(borrower.label).name
    )
    return borrower if same else None


def _check_newcomer(
    client: Client, borrower: Borrower, secret: Secret, into: Workspace, yes: bool, at: Path | None
) -> None:
    """A workspace is one sandbox, so a second repository in it could use what the first may."""
    if not (at and borrower_in(client, into, at)) and not agrees(client, borrower, secret, yes=yes):
        raise UsageError(
            f"workspace {into.name} has your secret {secret.name}, which you have not allowed for "
            "this repository; agree to that, as with --yes, or teleport into a new workspace"
        )


def _key(client: Client, borrower: Borrower, secret: Secret) -> str:
    terms = json.dumps([borrower.origin, secret.hosts, secret.kind])
    digest = hashlib.sha256(terms.encode()).hexdigest()
    return f"secret {secret.name} on {client.server_name} for {borrower.label} {digest}"
