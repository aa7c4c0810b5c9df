"""Starts a run: checks everything here, then teleports or reuses a workspace, and hands it over."""

from collections.abc import Mapping
from dataclasses import replace

from onggi.api.client import Client
from onggi.api.models import Workspace
from onggi.api.run_models import Run, RunAgent, RunOptions
from onggi.conversations.selection import AgentOptions, SelectedAgent, select_agent
from onggi.conversations.upload import Launch
from onggi.errors import UsageError
from onggi.options import Option, Part
from onggi.transfer.locks import taking_turns
from onggi.ui.reporter import note
from onggi.workspaces import lookup, startup
from onggi.workspaces.teleport.named_credentials import NamedCredentials
from onggi.workspaces.teleport.operation import teleport
from onggi.workspaces.teleport.request import Consent, Source, TeleportRequest
from onggi_common.sandbox import SANDBOX_HOME

# How to name a field of the server's request to the user.
_FIELDS: dict[str, Part] = {
    "tokens": Option.TOKENS,
    "timeoutSeconds": Option.TIMEOUT,
    "maxTurns": Option.MAX_TURNS,
    "prompt": "the prompt",
}


def start_run(
    client: Client,
    options: RunOptions,
    source: Source,
    agent_options: AgentOptions,
    credentials: NamedCredentials,
    consent: Consent,
) -> Run:
    """Returns once the template's start-up is done and the run has begun.

    A workspace that `source` names gets the tree only if it came from that tree.
    """
    _check(options, source)
    credentials.check()
    into = None if source.workspace is None else lookup.find(client, source.workspace)
    as_it_is = into and not (source.git_repo or lookup.came_from(into, source.directory))
    agent = None
    if agent_options.agent is not None or not options.command:
        agent = _select(agent_options, source, elsewhere=bool(as_it_is or source.git_repo))
        if options.limits.tokens and agent.description:
            _check_limits(options, agent.description)
    request = TeleportRequest(
        replace(source, workspace=into.id) if into else source,
        consent,
        credentials,
        tags={} if into else options.tags,
        command=options.command,
        select_agent=lambda: agent,
        headless=True,
        remember=not options.remove,
    )

    if into and as_it_is:
        workspace, launch = _ready_without_files(client, request, into, consent.model_key)
        startup.complete(client, workspace)
        cwd = workspace.directory or SANDBOX_HOME
        return client.runs.start(workspace.id, options, cwd, launch.for_run(agent))
    # A script often starts several runs of one tree at once, so each waits for the lock.
    with taking_turns(), teleport(client, request) as delivery:
        delivery.unlock_tree()
        workspace = delivery.workspace
        credentials.forward(client, workspace.id)
        startup.complete(client, workspace, delivery.startup_directory)
        return client.runs.start(workspace.id, options, delivery.cwd, delivery.run_agent())


def _check(options: RunOptions, source: Source) -> None:
    if not (options.prompt.strip() or options.command):
        raise UsageError(
            "there is no prompt; give one, pipe it in, or name a command ", Option.COMMAND
        )
    if options.until is not None and not options.until.strip():
        raise UsageError(Option.UNTIL, " is empty, and would always pass; give it a command")
    if source.workspace is not None and options.remove:
        only = " deletes only a workspace that the run made; leave out "
        raise UsageError(Option.REMOVE, only, Option.WORKSPACE)
    _check_limits(options)


def _check_limits(options: RunOptions, description: Mapping[str, object] | None = None) -> None:
    """Applies the server's own checks, so that it does not refuse the run after the upload."""
    from pydantic import ValidationError

    from onggi_schema.api.runs import NewRun

    stand_ins = {"workspace": "00000000-0000-4000-8000-000000000000"}
    stand_ins |= RunAgent("any", description).to_request()
    try:
        NewRun.model_validate(stand_ins | options.to_request())
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0]) if first["loc"] else "tokens"
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] == "string_pattern_mismatch":
            cause = "it holds a NUL byte; give plain UTF-8 text"
        raise UsageError(_FIELDS.get(name, name), f" cannot be used: {cause}") from None


def _select(options: AgentOptions, source: Source, *, elsewhere: bool) -> SelectedAgent:
    if not (agent := select_agent(options, source.directory, cloning=elsewhere)):
        raise UsageError("name an agent with ", Option.AGENT, ", or a command ", Option.COMMAND)
    # A run cannot go on without its agent, so the agent counts as one that the user named.
    return replace(agent, options=replace(options, agent=agent.adapter.name))


def _ready_without_files(
    client: Client, request: TeleportRequest, workspace: Workspace, forward_key: bool
) -> tuple[Workspace, Launch]:
    """Gives credentials and the agent to a workspace that did not come from this directory."""
    credentials, command = request.credentials, request.command
    if request.source.include or credentials.git_token_variable:
        raise UsageError(
            f"{workspace.name} did not come from this directory, so ",
            Option.INCLUDE,
            " and ",
            Option.GIT_TOKEN_ENV,
            " have no tree to act on; run this in its directory, or leave them out",
        )
    secrets, agent = credentials.stored_secrets(client), None
    if selected := request.select_agent():
        agent = credentials.headless_agent(
            client, selected, secrets, into=workspace, yes=forward_key
        )
    note(f"Using workspace {workspace.name} as it is; no files are sent.")
    workspace, launch = client.wake(workspace.id, note), Launch(command)
    for secret in secrets:
        client.allow_secret(secret, workspace.id)
    if agent:
        agent = agent.checked(client, workspace, command, new=False)
        launch = agent.upload(
            client, workspace.id, workspace.directory or SANDBOX_HOME, (), command
        )
    credentials.forward(client, workspace.id)
    return workspace, launch
