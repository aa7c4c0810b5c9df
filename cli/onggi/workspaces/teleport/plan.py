"""What a teleport is to send, checked on this machine before any workspace exists."""

import contextlib
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from onggi.api.models import Workspace
from onggi.conversations.upload import Passenger
from onggi.credentials import git_tokens
from onggi.credentials.user_secrets import Loans
from onggi.errors import UsageError, refuse_empty
from onggi.git import queries
from onggi.options import Option
from onggi.templates.load import locate_template, project_template
from onggi.text import printable
from onggi.transfer.baseline.record import Exchanged
from onggi.transfer.locks import exclusive
from onggi.transfer.push.survey import Survey, survey
from onggi_common.sandbox import SANDBOX_HOME


@dataclass(frozen=True)
class Clone:
    repository: str
    branch: str | None = None


@dataclass(frozen=True)
class Departure:
    root: Path
    name: str
    source: Survey | Clone
    spec: dict[str, Any]
    template_folder: str = "."  # below the root; `setup` runs there
    # One of the organization's templates, in place of `spec`.
    template_name: str | None = None
    loans: Loans | None = None  # user-wide secrets that the user agreed to
    git_token: git_tokens.GitToken | None = None
    passenger: Passenger | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    known_directory: str | None = None

    def into(self, workspace: Workspace | None) -> Self:
        """A project that was renamed, or a clone by another name, goes where it went before."""
        if not (workspace and isinstance(self.source, Survey)):
            return self
        with queries.reported():
            known = Exchanged.all_at(self.root, workspace.id)
        return replace(self, known_directory=known[0].directory) if known else self

    @property
    def remote_directory(self) -> str:
        return self.known_directory or f"{SANDBOX_HOME}/{self.name}"

    @property
    def setup_directory(self) -> str:
        return posixpath.normpath(f"{self.remote_directory}/{self.template_folder}")

    @property
    def held_back(self) -> Sequence[str]:
        return self.source.held_back if isinstance(self.source, Survey) else ()


def checked_clone(
    git_repo: str | None, branch: str | None, template: str | None, into: str | None
) -> Clone | None:
    """Refuses choices that are empty, or contradict each other."""
    refuse_empty(Option.GIT_REPO, git_repo)
    refuse_empty(Option.BRANCH, branch)
    refuse_empty(Option.TEMPLATE, template)
    refuse_empty(Option.WORKSPACE, into)
    if branch and not git_repo:
        raise UsageError("--branch needs --git-repo; without it, the current branch is sent")
    if template and into is not None:
        raise UsageError("a template applies only at creation; leave out --workspace")
    return Clone(git_repo, branch) if git_repo else None


def locked(directory: Path, clone: Clone | None) -> contextlib.AbstractContextManager[None]:
    """To be held from the first look at the tree until it has arrived."""
    if clone:
        return contextlib.nullcontext()
    return exclusive(queries.repository_root(directory) or directory)


def prepare(
    directory: Path,
    *,
    clone: Clone | None = None,
    allow_dirty: bool = False,
    force: bool = False,
    includes: Sequence[str] = (),
) -> Departure:
    refuse_empty(Option.INCLUDE, includes)
    template = project_template(directory)
    spec = template.to_spec() if template else {}
    if clone and includes:
        raise UsageError("--git-repo sends no files; leave out --include, or use `onggi sync up`")
    if clone:
        return Departure(directory, _repository_name(clone.repository), clone, spec)
    tree = survey(directory, allow_dirty=allow_dirty, force=force, includes=includes)
    path = locate_template(directory)
    levels_up = len(directory.resolve().parts) - len(path.parent.parts) if path else 0
    folder = tree.subdirectory + "/.." * levels_up
    return Departure(tree.root, printable(tree.root.name)[:240], tree, spec, folder)


def _repository_name(repository: str) -> str:
    last = re.split(r"[/:]", repository.partition("?")[0].rstrip("/"))[-1].removesuffix(".git")
    return re.sub(r"[^A-Za-z0-9._-]", "_", last).lstrip(".")[:240] or "repository"
