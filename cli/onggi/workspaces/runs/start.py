"""Starts a run: check everything here, then fill or reuse a workspace, and hand over the task."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from onggi.api.client import Client
from onggi.api.models import Workspace
from onggi.api.run_models import Run
from onggi.conversations.selection import Choice, Wish, choose
from onggi.conversations.upload import Launch
from onggi.credentials.git_logins import push_address
from onggi.errors import UsageError
from onggi.git.queries import reported
from onggi.transfer.baseline.record import Exchanged
from onggi.transfer.locks import taking_turns
from onggi.ui.reporter import note
from onggi.workspaces.runs.credentials import Credentials
from onggi.workspaces.setup import NAME as SETUP
from onggi.workspaces.setup import wait_for_setup
from onggi.workspaces.teleport import delivery as teleporting
from onggi.workspaces.teleport import plan
from onggi.workspaces.teleport.consent import clear
from onggi.workspaces.teleport.delivery import Delivery
from onggi.workspaces.teleport.plan import Clone
from onggi_common.sandbox import SANDBOX_HOME

_FLAGS = {
    "tokens": "--tokens",
    "timeoutSeconds": "--timeout",
    "maxTurns": "--max-turns",
    "prompt": "the prompt",
}


@dataclass(frozen=True)
class Task:
    prompt: str
    agent: str | None = None  # by default, the one last used in the directory
    command: Sequence[str] = ()  # runs in place of the agent
    until: str | None = None
    tokens: int | None = None
    timeout: float | None = None  # in seconds
    max_turns: int | None = None
    yolo: bool = False
    remove: bool = False
    tags: Mapping[str, str] = field(default_factory=dict)
    fresh: bool = False  # leave the directory's conversation here


@dataclass(frozen=True)
class Source:
    """The tree at `directory`, or a clone. A `workspace` gets the tree only if it came from it."""

    directory: Path
    workspace: str | None = None
    template: str | None = None
    git_repo: str | None = None
    branch: str | None = None
    allow_dirty: bool = False
    include: Sequence[str] = ()
    force: bool = False

    def clone(self) -> Clone | None:
        return plan.checked_clone(self.git_repo, self.branch, self.template, self.workspace)


def launch(
    client: Client,
    task: Task,
    source: Source,
    credentials: Credentials | None = None,
    *,
    yes: bool = False,
) -> Run:
    """Returns once the template's `setup` is done and the run has begun."""
    credentials = credentials or Credentials()
    _check(task, source)
    credentials.check()
    clone = source.clone()
    into = None if source.workspace is None else client.find(source.workspace)
    as_it_is = into and not (clone or _came_from(into, source.directory))
    choice = _choose(task, source.directory, elsewhere=bool(as_it_is or clone))
    if task.tokens and choice and choice.description:
        _check_limits(task, choice.description)
    if into and as_it_is:
        opening = _as_it_is(client, task, source, credentials, choice, into, yes)
    else:
        opening = _delivered(client, task, source, credentials, choice, into, yes)
    with opening as place:
        credentials.forward(client, place.workspace.id)
        place.set_up()
        if not place.new and (setup := place.workspace.session(SETUP)) and setup.alive:
            note("Waiting for the workspace's setup…")
            wait_for_setup(client, place.workspace)
        return client.runs.start(
            place.workspace.id,
            task.prompt,
            agent=place.launch.agent,
            description=choice.description if choice and place.launch.agent else None,
            command=task.command,
            cwd=place.cwd,
            conversation=place.launch.conversation,
            model_hosts=place.launch.model_hosts,
            until=task.until,
            tokens=task.tokens,
            timeout=task.timeout,
            max_turns=task.max_turns,
            yolo=task.yolo,
            remove=task.remove,
            tags=task.tags,
        )


def _check(task: Task, source: Source) -> None:
    if not (task.prompt.strip() or task.command):
        raise UsageError("there is no prompt; give one, pipe it in, or name a command after --")
    if task.until is not None and not task.until.strip():
        raise UsageError("--until is empty, and would always pass; give it a command")
    if source.workspace is not None and task.remove:
        raise UsageError("--rm deletes only a workspace that the run made; leave out --workspace")
    _check_limits(task)


def _check_limits(task: Task, description: Mapping[str, object] | None = None) -> None:
    """The server's own, so that it does not refuse the run after the upload."""
    from pydantic import ValidationError

    from onggi_schema.api.runs import NewRun

    body = {
        "workspace": "00000000-0000-4000-8000-000000000000",
        "agent": "any",
        "description": description,
        "prompt": task.prompt,
        "command": list(task.command) or None,
        "until": task.until,
        "tokens": task.tokens,
        "timeoutSeconds": task.timeout,
        "maxTurns": task.max_turns,
        "tags": dict(task.tags),
    }
    try:
        NewRun.model_validate({name: each for name, each in body.items() if each is not None})
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0]) if first["loc"] else "tokens"
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] == "string_pattern_mismatch":
            cause = "it holds a NUL byte; give plain UTF-8 text"
        raise UsageError(f"{_FLAGS.get(name, name)} cannot be used: {cause}") from None


def _came_from(workspace: Workspace, directory: Path) -> bool:
    with reported():
        return bool(Exchanged.around(directory.resolve(), workspace.id))


def _choose(task: Task, directory: Path, *, elsewhere: bool) -> Choice | None:
    if task.command and task.agent is None:
        return None
    choice = choose(Wish(task.agent, task.fresh), directory, cloning=elsewhere)
    if not choice:
        raise UsageError("name an agent with --agent, or a command after --")
    # As if it had been named: a run cannot go on without its agent.
    return replace(choice, wish=Wish(choice.adapter.name, task.fresh))


@contextlib.contextmanager
def _delivered(
    client: Client,
    task: Task,
    source: Source,
    credentials: Credentials,
    choice: Choice | None,
    into: Workspace | None,
    yes: bool,
) -> Iterator[Delivery]:
    directory, clone = source.directory, source.clone()
    credentials.stored_secrets(client)
    with contextlib.ExitStack() as lock:
        with taking_turns():  # Runs are often started several at a time, by a script.
            lock.enter_context(plan.locked(directory, clone))
        departure = plan.prepare(
            directory,
            clone=clone,
            allow_dirty=source.allow_dirty,
            force=source.force,
            includes=source.include,
        )
        departure = replace(
            departure,
            template_name=source.template,
            tags={} if into else task.tags,
            git_token=credentials.named_git_token(source.git_repo or push_address(departure.root)),
        )
        offering = credentials.git_token and not departure.git_token
        departure = clear(
            client,
            departure,
            directory,
            None,
            into=into,
            yes=yes,
            git_token=offering,
            named=credentials.stored,
        )
        if choice:
            lent = departure.loans.secrets if departure.loans else ()
            passenger = credentials.passenger(client, choice, lent, into=into, yes=yes)
            departure = replace(departure, passenger=passenger)
        with teleporting.deliver(
            client, departure, into=into, command=task.command, remember=not task.remove
        ) as delivery:
            lock.close()
            yield delivery


@contextlib.contextmanager
def _as_it_is(
    client: Client,
    task: Task,
    source: Source,
    credentials: Credentials,
    choice: Choice | None,
    workspace: Workspace,
    yes: bool,
) -> Iterator[Delivery]:
    if source.include or credentials.git_token_variable:
        raise UsageError(
            f"{workspace.name} did not come from this directory, so --include and --git-token-env "
            "have no tree to act on; run this in its directory, or leave them out"
        )
    lent = credentials.stored_secrets(client)
    passenger = choice and credentials.passenger(client, choice, lent, into=workspace, yes=yes)
    note(f"Using workspace {workspace.name} as it is; no files are sent.")
    workspace = client.wake(workspace.id, note)
    cwd, launch = workspace.directory or SANDBOX_HOME, Launch(task.command)
    for secret in lent:
        client.allow_secret(secret, workspace.id)
    if passenger:
        passenger = passenger.checked(client, workspace, task.command, new=False)
        launch = passenger.board(client, workspace.id, cwd, (), task.command, False)
    yield Delivery(client, workspace, cwd, launch, False, cwd)
