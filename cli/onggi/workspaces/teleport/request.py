"""What a front end asks of a teleport."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from onggi.api.models import Workspace
from onggi.conversations.selection import SelectedAgent
from onggi.errors import UsageError, refuse_empty
from onggi.options import Option
from onggi.workspaces.teleport.named_credentials import NamedCredentials

# Says whether the project's template has changed since a workspace was made.
IsOutdated = Callable[[Workspace], bool]


@dataclass(frozen=True)
class Source:
    """Where the files come from: the tree at `directory`, or a clone of `git_repo`."""

    directory: Path
    workspace: str | None = None  # names a workspace to fill, in place of a new one
    template: str | None = None  # names one of the organization's templates
    git_repo: str | None = None
    branch: str | None = None
    allow_dirty: bool = False
    include: Sequence[str] = ()
    force: bool = False

    def __post_init__(self) -> None:
        refuse_empty(Option.GIT_REPO, self.git_repo)
        refuse_empty(Option.BRANCH, self.branch)
        refuse_empty(Option.TEMPLATE, self.template)
        refuse_empty(Option.WORKSPACE, self.workspace)
        refuse_empty(Option.INCLUDE, self.include)
        if self.branch and not self.git_repo:
            raise UsageError(
                Option.BRANCH,
                " needs ",
                Option.GIT_REPO,
                "; without it, the current branch is sent",
            )
        if self.template and self.workspace is not None:
            raise UsageError("a template applies only at creation; leave out ", Option.WORKSPACE)
        if self.git_repo and self.include:
            advice = ("leave out ", Option.INCLUDE, ", or use `onggi sync up`")
            raise UsageError(Option.GIT_REPO, " sends no files; ", *advice)


@dataclass(frozen=True)
class Consent:
    """What the user has agreed to beforehand. Answers that they had us remember hold as well."""

    policy: bool = False  # a template that a sandbox widened
    git_token: bool = False
    model_key: bool = False
    secrets: bool = False  # every user-wide secret, from now on
    proposal: bool = False  # the template that `init` would write, if the project has none
    dirty: bool = False  # uncommitted work, where a terminal would ask about it
    afresh: bool = False  # what was answered for this repository is forgotten first

    @classmethod
    def to_everything(cls, yes: bool, *, afresh: bool = False) -> "Consent":
        return cls(yes, yes, yes, yes, yes, yes, afresh)


@dataclass(frozen=True)
class SessionOptions:
    """The terminal session that is to follow the teleport."""

    name: str | None = None
    size: tuple[int, int] = (80, 24)
    attaching: bool = False

    def __post_init__(self) -> None:
        if self.name is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise UsageError(
                "a session's name is up to 64 letters, digits, - and _; a command goes ",
                Option.COMMAND,
            )


@dataclass(frozen=True)
class TeleportRequest:
    source: Source
    # With None, only the files go: nothing is asked, and no credential or agent is sent.
    consent: Consent | None
    credentials: NamedCredentials = field(default_factory=NamedCredentials)
    tags: Mapping[str, str] = field(default_factory=dict)
    command: Sequence[str] = ()  # runs in place of the agent
    session: SessionOptions | None = None

    # These two are called once the tree has passed its checks. The second is given the tree's
    # root, if the source names no workspace, and may pick an earlier workspace to fill.
    select_agent: Callable[[], SelectedAgent | None] = lambda: None
    reuse: Callable[[Path, IsOutdated], Workspace | None] = lambda root, is_outdated: None
    # This is called while the sandbox unpacks the tree, to use time that would be spent waiting.
    while_waiting: Callable[[], object] = lambda: None

    # Nobody watches a headless agent, so one that lacks a key is refused before anything is made.
    headless: bool = False
    # A new workspace also installs the program that speaks ACP for its agent.
    acp: bool = False
    # An interrupt leaves a new workspace for the next teleport to finish. See `resumable`.
    resumable: bool = False
    # The workspace becomes the one that commands in this directory mean.
    remember: bool = True
