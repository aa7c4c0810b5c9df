"""The checks and questions before a delivery. Without a terminal or `yes`, nothing is agreed to."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from onggi.api.client import Client
from onggi.api.models import Workspace
from onggi.conversations.selection import Choice
from onggi.conversations.upload import Passenger
from onggi.credentials import git_tokens, model_keys, user_secrets
from onggi.credentials.git_logins import push_address
from onggi.workspaces.teleport.plan import Clone, Departure
from onggi.workspaces.teleport.template import settle_template


@dataclass(frozen=True)
class Consent:
    """The parts of `--yes`. Answers that the user asked to have remembered hold as well."""

    policy: bool = False  # a template that a sandbox widened
    git_token: bool = False
    model_key: bool = False
    secrets: bool = False  # every user-wide one, from now on


def clear(
    client: Client,
    departure: Departure,
    directory: Path,
    choice: Choice | None,
    *,
    into: Workspace | None = None,
    yes: bool | Consent = False,
    git_token: bool = True,
    named: Collection[str] = (),
) -> Departure:
    """With the template settled, the agent, and those credentials that the user agrees to."""
    agreed = yes if isinstance(yes, Consent) else Consent(yes, yes, yes, yes)
    if not (into or departure.template_name):
        departure = settle_template(client, departure, directory, agreed.policy)
    cloned = departure.source.repository if isinstance(departure.source, Clone) else None
    if git_token and (address := cloned or push_address(departure.root)):
        token = git_tokens.offer(client, address, departure.root, into=into, yes=agreed.git_token)
        departure = replace(departure, git_token=token)
    loans = user_secrets.choose(client, directory, cloned, into, yes=agreed.secrets, named=named)
    passenger = None
    if choice:
        lent = {each.name for each in loans.secrets}
        passenger = Passenger(
            choice, model_keys.offer(client, choice, into=into, lent=lent, yes=agreed.model_key)
        )
    return replace(departure, loans=loans, passenger=passenger)
