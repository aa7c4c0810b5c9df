"""What a teleport is to send, checked on this machine before any workspace exists."""

import contextlib
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from onggi.api.models import Workspace
from onggi.conversations.acp_packages import is_made_from
from onggi.conversations.upload import AgentTransfer
from onggi.credentials.git_tokens import GitToken
from onggi.credentials.user_secrets import AllowedSecrets
from onggi.git.queries import repository_root
from onggi.templates import accepted
from onggi.templates.load import locate_template, project_template
from onggi.text import printable
from onggi.transfer.locks import exclusive
from onggi.transfer.push.survey import Survey, survey
from onggi.workspaces import lookup
from onggi.workspaces.teleport.request import Source
from onggi_common.sandbox import SANDBOX_HOME


@dataclass(frozen=True)
class Clone:
    repository: str
    branch: str | None = None


@dataclass(frozen=True)
class TeleportPlan:
    root: Path
    name: str
    files: Survey | Clone
    spec: dict[str, Any]
    remote_directory: str
    template_folder: str = "."  # relative to the root; `setup` runs there
    into: Workspace | None = None  # None makes a new workspace
    # `collect_consent` fills in the rest.
    proposed: bool = False  # whether `spec` came from the project's files, not from a template
    secrets: AllowedSecrets | None = None
    git_token: GitToken | None = None
    agent: AgentTransfer | None = None

    def aimed_at(self, workspace: Workspace | None) -> Self:
        """A project that was renamed, or a clone by another name, goes where it went before."""
        if not (workspace and isinstance(self.files, Survey)):
            return replace(self, into=workspace)
        return replace(self, into=workspace, remote_directory=destination(self.root, workspace))

    def differs_from(self, workspace: Workspace) -> bool:
        """Whether the project's template has changed since the workspace was made."""
        proposed = not self.spec and accepted.includes(self.root, workspace.spec)
        return not (is_made_from(workspace.spec, self.spec) or proposed)

    @property
    def setup_directory(self) -> str:
        return posixpath.normpath(f"{self.remote_directory}/{self.template_folder}")

    @property
    def held_back(self) -> Sequence[str]:
        return self.files.held_back if isinstance(self.files, Survey) else ()


def locked(source: Source) -> contextlib.AbstractContextManager[None]:
    """Hold this from the first look at the tree until the tree has arrived."""
    if source.git_repo:
        return contextlib.nullcontext()
    return exclusive(repository_root(source.directory) or source.directory)


def make_plan(source: Source, *, will_ask: bool = False) -> TeleportPlan:
    """With `will_ask`, uncommitted work is left for `collect_consent` to ask about."""
    directory = source.directory
    template = project_template(directory)
    spec = template.to_spec() if template else {}
    if source.git_repo:
        name, clone = _repository_name(source.git_repo), Clone(source.git_repo, source.branch)
        return TeleportPlan(directory, name, clone, spec, f"{SANDBOX_HOME}/{name}")
    allow_dirty = source.allow_dirty or will_ask
    tree = survey(directory, allow_dirty=allow_dirty, force=source.force, includes=source.include)
    path = locate_template(directory)
    levels_up = len(directory.resolve().parts) - len(path.parent.parts) if path else 0
    folder = tree.subdirectory + "/.." * levels_up
    return TeleportPlan(
        tree.root, _tree_name(tree.root), tree, spec, destination(tree.root), folder
    )


def destination(root: Path, workspace: Workspace | None = None) -> str:
    """Gives the directory in a workspace that the tree at `root` goes to."""
    earlier = workspace and lookup.remote_directory(workspace, root)
    return earlier or f"{SANDBOX_HOME}/{_tree_name(root)}"


def _tree_name(root: Path) -> str:
    return printable(root.name)[:240]


def _repository_name(repository: str) -> str:
    last = re.split(r"[/:]", repository.partition("?")[0].rstrip("/"))[-1].removesuffix(".git")
    return re.sub(r"[^A-Za-z0-9._-]", "_", last).lstrip(".")[:240] or "repository"
