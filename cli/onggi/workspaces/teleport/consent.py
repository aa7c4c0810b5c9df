"""The questions before a teleport: about the template, the git token, secrets and the model's key.

Without a terminal, only what the request's `Consent` holds and what was remembered is agreed to.
"""

from dataclasses import replace
from pathlib import Path

from onggi.api.client import Client
from onggi.conversations.acp_packages import with_translator
from onggi.conversations.selection import SelectedAgent
from onggi.conversations.upload import AgentTransfer
from onggi.credentials import git_tokens, model_keys, user_secrets
from onggi.credentials.git_logins import push_address
from onggi.templates import accepted
from onggi.templates.guard import confirm_widening
from onggi.templates.load import locate_template
from onggi.ui.reporter import confirm, interactive, note
from onggi.workspaces.teleport.plan import Clone, TeleportPlan
from onggi.workspaces.teleport.request import Consent, TeleportRequest


def collect_consent(
    client: Client, request: TeleportRequest, plan: TeleportPlan, agent: SelectedAgent | None
) -> TeleportPlan:
    """Gives the plan with its template settled, and with the credentials that the user allows."""
    if request.consent:
        plan = _ask(client, request, request.consent, plan, agent)
    if isinstance(clone := plan.files, Clone):
        address = git_tokens.address_to_clone(clone.repository, plan.git_token)
        plan = replace(plan, files=Clone(address, clone.branch))
    return plan


def _ask(
    client: Client,
    request: TeleportRequest,
    agreed: Consent,
    plan: TeleportPlan,
    agent: SelectedAgent | None,
) -> TeleportPlan:
    source, named, into = request.source, request.credentials, plan.into
    address = source.git_repo or push_address(plan.root)
    # A named credential that is missing fails before any question is asked.
    named.stored_secrets(client)
    token = named.named_git_token(address)

    if not (into or source.template):
        confirm_widening(source.directory, plan.spec.get("egressPolicy"), yes=agreed.policy)
        plan = _with_proposed_template(client, plan, source.directory, agreed.policy)
    if agent and request.acp and not (into or request.command):
        plan = replace(plan, spec=with_translator(plan.spec, agent.adapter))
    if address and named.git_token and not token:
        token = git_tokens.offer(client, address, plan.root, into=into, yes=agreed.git_token)
    allowed = user_secrets.choose(
        client, source.directory, source.git_repo, into, yes=agreed.secrets, named=named.stored
    )
    plan = replace(plan, git_token=token, secrets=allowed)

    if agent and request.headless:
        ready = named.headless_agent(
            client, agent, allowed.secrets, into=into, yes=agreed.model_key
        )
        plan = replace(plan, agent=ready)
    elif agent:
        held = {each.name for each in allowed.secrets}
        model = model_keys.offer(
            client, agent.adapter, agent.access, into=into, held=held, yes=agreed.model_key
        )
        plan = replace(plan, agent=AgentTransfer(agent, model))
    return plan


def _with_proposed_template(
    client: Client, plan: TeleportPlan, directory: Path, yes: bool
) -> TeleportPlan:
    """Offers the template that `onggi init` would write, if the project has none."""
    if not interactive() or isinstance(plan.files, Clone) or locate_template(directory):
        return plan
    from onggi.templates.detect.project import examine_project

    found = examine_project(plan.root)
    if not (found.hosts or found.tools):
        return plan
    from onggi.templates.detect.draft import draft

    proposal = draft(found, client.default_policy())
    if not proposal.spec:
        return plan
    note(f"This project has no template. `onggi init` would write:\n\n{proposal.text}")
    if not confirm("Use it for this workspace? No file is written.", yes=yes):
        return plan
    accepted.remember(plan.root, proposal.text, proposal.spec)
    return replace(plan, spec=proposal.spec)
