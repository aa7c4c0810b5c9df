"""What a teleport needs a yes for: uncommitted work, the template, and each credential.

On a terminal these make one `screen`, whose answer is remembered for the repository and the server.
Without one, only the request's `Consent`, an `always` and the answers about secrets hold.
"""

from dataclasses import replace

from onggi.api.client import Client
from onggi.conversations.acp_packages import with_translator
from onggi.conversations.selection import SelectedAgent
from onggi.conversations.upload import AgentTransfer
from onggi.credentials import git_tokens, model_keys
from onggi.credentials.git_logins import push_address
from onggi.templates import accepted
from onggi.workspaces.teleport.plan import Clone, TeleportPlan
from onggi.workspaces.teleport.questions import Questions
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

    # The repository's own text comes first, so that it cannot push the rest off the screen.
    questions = Questions(client, request, agreed, plan)
    proposed = questions.about_template()
    questions.about_uncommitted_work()
    offered = questions.about_git_token(address if named.git_token and not token else None)
    secrets = questions.about_secrets()
    forwards_key = questions.about_model_key(agent)
    questions.put()

    allowed = secrets()
    plan = replace(plan, git_token=token or offered(), secrets=allowed)
    if proposal := proposed():
        plan = replace(plan, spec=proposal.spec, template_folder=".", proposed=True)
    if agent and request.acp and not (into or request.command):
        plan = replace(plan, spec=with_translator(plan.spec, agent.adapter))
    if proposal:
        accepted.remember(plan.root, proposal.text, plan.spec)

    if agent and request.headless:
        ready = named.headless_agent(client, agent, allowed.secrets, into=into, yes=forwards_key())
        plan = replace(plan, agent=ready)
    elif agent:
        held = {each.name for each in allowed.secrets}
        model = model_keys.offer(
            client, agent.adapter, agent.access, into=into, held=held, yes=forwards_key()
        )
        plan = replace(plan, agent=AgentTransfer(agent, model))
    return plan
