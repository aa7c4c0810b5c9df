"""`onggi run`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from onggi.commands import options, run_options
from onggi.commands.options import Yes, flag, tags_of, value
from onggi.errors import UsageError
from onggi.ui.reporter import note


def run(
    context: typer.Context,
    prompt: Annotated[
        str | None,
        typer.Argument(metavar="[PROMPT] [-- COMMAND…]", help="What to do; - reads stdin."),
    ] = None,
    prompt_file: run_options.PromptFile = None,
    agent: options.Agent = None,
    until: Annotated[str | None, value("CHECK", "Go on until this shell command passes.")] = None,
    tokens: run_options.Tokens = None,
    timeout: run_options.Timeout = None,
    max_turns: run_options.MaxTurns = None,
    yolo: options.Yolo = False,
    fresh: options.Fresh = False,
    remove: Annotated[bool, flag("--rm", "Move the workspace to the trash at the end.")] = False,
    tag: Annotated[list[str] | None, value("KEY:VALUE", "For `usage`. May be repeated.")] = None,
    workspace: options.Into = None,
    template: options.Template = None,
    git_repo: options.GitRepo = None,
    branch: options.Branch = None,
    allow_dirty: options.AllowDirty = False,
    include: options.Include = None,
    force: options.Force = False,
    secret: Annotated[
        list[str] | None, value("NAME", "Let the run use this stored secret.")
    ] = None,
    secret_env: Annotated[
        list[str] | None, value("NAME@HOST", "Make $NAME a secret for that host.")
    ] = None,
    model_key_env: Annotated[str | None, value("NAME", "$NAME is the model's key.")] = None,
    no_model_key: Annotated[bool, flag("--no-model-key", "The model needs no key.")] = False,
    git_token_env: Annotated[str | None, value("NAME", "$NAME is the git token.")] = None,
    no_git_token: options.NoGitToken = False,
    detach: run_options.Detach = False,
    yes: Yes = False,
    as_json: run_options.Result = False,
    lines: run_options.Lines = False,
) -> None:
    """Set an agent, or COMMAND, to work on a prompt in a sandbox, and stream its progress."""
    from onggi.api.client import Client
    from onggi.api.run_models import RunOptions
    from onggi.commands.prompts import read_prompt
    from onggi.connection.apparmor import offer_apparmor
    from onggi.conversations.selection import AgentOptions
    from onggi.workspaces.runs.start import start_run
    from onggi.workspaces.teleport.named_credentials import (
        NamedCredentials,
    )
    from onggi.workspaces.teleport.request import Consent, Source

    command = context.meta["command"]
    # A command needs no prompt, and must not wait on a pipe that it only inherited.
    if prompt is None and prompt_file is None and not command and not sys.stdin.isatty():
        prompt = "-"
    wanted = RunOptions(
        read_prompt(prompt, prompt_file) or "",
        command,
        until,
        run_options.limits(tokens, timeout, max_turns),
        yolo=yolo,
        remove=remove,
        tags=tags_of(tag, environment=True),
    )
    source = Source(
        Path.cwd(), workspace, template, git_repo, branch, allow_dirty, include or (), force
    )
    credentials = NamedCredentials(
        stored=secret or (),
        from_environment=parse_environment_secrets(secret_env or ()),
        model_key_variable=model_key_env,
        git_token_variable=git_token_env,
        git_token=not no_git_token,
        model_key=not no_model_key,
    )
    client = Client()
    if client.embedded:
        offer_apparmor(yes)
    started = start_run(
        client, wanted, source, AgentOptions(agent, fresh), credentials, Consent.to_everything(yes)
    )
    note(f"Run {started.id[:8]} has begun in {started.workspace_name}.")
    run_options.finish(started, 0, detach=detach, as_json=as_json, lines=lines)


def parse_environment_secrets(options: Sequence[str]) -> dict[str, list[str]]:
    """Each option is `NAME@HOST`, or has several hosts with commas between."""
    from onggi.workspaces.teleport.named_credentials import VARIABLE_NAME

    found: dict[str, list[str]] = {}
    for option in options:
        name, _, hosts = option.partition("@")
        if not (hosts and VARIABLE_NAME.fullmatch(name)):
            raise UsageError("--secret-env takes NAME@HOST: a variable's name, never its value")
        found.setdefault(name, []).extend(each.strip() for each in hosts.split(","))
    return found
