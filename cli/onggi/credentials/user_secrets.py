"""Decides which user-wide secrets a project may use. The user confirms its first use of each.

A project is identified by what the user chose: its place on this machine, or the address to clone.
Nothing in its files can make it pass for another.
"""

import hashlib
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from onggi.api.client import Client
from onggi.api.models import Secret, Workspace
from onggi.errors import UsageError
from onggi.git.queries import repository_root
from onggi.state import answers, folders
from onggi.state.failures import reported
from onggi.ui.reporter import confirm, interactive, note, warn
from onggi_common.trees.config import without_credentials
from onggi_common.trees.git import git


@dataclass(frozen=True)
class ProjectIdentity:
    label: str
    # The remote counts too, so that another clone in the same place is asked about afresh.
    origin: str = ""

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps([self.label, self.origin]).encode()).hexdigest()


@dataclass(frozen=True)
class AllowedSecrets:
    project: ProjectIdentity
    secrets: tuple[Secret, ...]

    def grant(self, client: Client, workspace_id: str) -> None:
        _projects_folder(workspace_id).mkdir(parents=True, exist_ok=True)
        (_projects_folder(workspace_id) / self.project.digest).touch()
        for secret in self.secrets:
            client.allow_secret(secret, workspace_id)


def project_at(directory: Path) -> ProjectIdentity:
    directory = directory.resolve()
    root = repository_root(directory)
    # A copied .git can name any folder as its working tree (core.worktree).
    if not root or not any(map(root.samefile, (directory, *directory.parents))):
        return ProjectIdentity(str(directory))
    with reported():
        origin = git(root, "config", "--get", "remote.origin.url", absent_ok=True).strip()
    return ProjectIdentity(str(root), without_credentials(origin) or "")


def identify(directory: Path, clone: str | None) -> ProjectIdentity:
    return ProjectIdentity(without_credentials(clone) or "") if clone else project_at(directory)


def answers_for(client: Client, project: ProjectIdentity) -> answers.ProjectAnswers:
    return answers.ProjectAnswers(client.server_name, f"{project.label} {project.digest}")


def user_wide(client: Client) -> list[Secret]:
    return [each for each in client.secrets() if not each.workspace_id]


def unanswered(
    client: Client,
    project: ProjectIdentity,
    secrets: Sequence[Secret],
    into: Workspace | None,
    named: Collection[str],
) -> list[Secret]:
    """Gives those of the secrets that `choose` would ask about."""
    known = into and project.digest in _sent_to(into.id)
    return [
        secret
        for secret in secrets
        if not (secret.problem or secret.name in named)
        and not (into and known and into.id in secret.allowed_in)
        and _answer(client, project, secret) is None
    ]


def not_withheld(client: Client, project: ProjectIdentity, secrets: Sequence[Secret]) -> set[str]:
    usable = (each for each in secrets if not each.problem)
    return {each.name for each in usable if _answer(client, project, each) is not False}


def choose(
    client: Client,
    project: ProjectIdentity,
    secrets: Sequence[Secret],
    into: Workspace | None,
    *,
    yes: bool,
    named: Collection[str] = (),
) -> AllowedSecrets:
    """Picks the secrets for the workspace that a teleport fills. The `named` ones need no yes."""
    chosen = []
    for secret in secrets:
        if secret.problem:
            warn(secret.problem)
        elif secret.name in named:
            chosen.append(secret)
        elif into and into.id in secret.allowed_in:
            # A workspace is one sandbox, so a second repository could use what the first may.
            known = project.digest in _sent_to(into.id)
            if not (known or agrees(client, project, secret, yes=yes)):
                raise UsageError(
                    f"workspace {into.name} has your secret {secret.name}, which you have not "
                    "allowed for this repository; agree to that, or teleport into a new workspace"
                )
        elif agrees(client, project, secret, yes=yes):
            chosen.append(secret)
        else:
            note(
                f"Secret {secret.name} is withheld, as you have not allowed it for this "
                f"repository; `onggi secret allow {secret.name}` does."
            )
    return AllowedSecrets(project, tuple(chosen))


def agrees(client: Client, project: ProjectIdentity, secret: Secret, *, yes: bool) -> bool:
    """Uses the remembered answer, or else asks. With nobody to ask, it is a no for this once."""
    answer = _answer(client, project, secret)
    if answer is None and (yes or interactive()):
        hosts = ", ".join(secret.hosts)
        answer = confirm(f"Let {project.label} use your secret {secret.name} at {hosts}?", yes=yes)
        remember(client, project, secret, answer)
    return bool(answer)


def remember(client: Client, project: ProjectIdentity, secret: Secret, answer: bool) -> None:
    answers_for(client, project).remember([_subject(secret)], answer)


def project_in(workspace: Workspace, directory: Path) -> ProjectIdentity | None:
    """Gives the project at `directory`, if it is the only one that the workspace was sent."""
    project = project_at(directory)
    return project if _sent_to(workspace.id) == {project.digest} else None


def _projects_folder(workspace_id: str) -> Path:
    """This folder has an empty file for each project that was sent, and goes with the workspace."""
    return folders.of_workspace(workspace_id) / "borrowers.v1"


def _sent_to(workspace_id: str) -> set[str]:
    return {each.name for each in _projects_folder(workspace_id).glob("*")}


def _answer(client: Client, project: ProjectIdentity, secret: Secret) -> bool | None:
    return answers_for(client, project).get(_subject(secret))


def _subject(secret: Secret) -> str:
    return f"{secret.kind} secret {secret.name} at {','.join(secret.hosts)}"
