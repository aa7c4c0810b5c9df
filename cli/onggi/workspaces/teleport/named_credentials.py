"""Credentials that the user names beforehand, as a run needs, since nobody may be there to ask.

To name a credential is to agree to its use in this one workspace. All are found before a workspace
is made. Each goes to the broker, and the sandbox gets a placeholder. No message here repeats what
might be a value.
"""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from onggi.api.client import Client
from onggi.api.models import Secret, Workspace
from onggi.conversations.selection import SelectedAgent
from onggi.conversations.upload import AgentTransfer
from onggi.credentials import model_keys
from onggi.credentials.git_logins import DEFAULT_USER, Login, parse_remote
from onggi.credentials.git_tokens import GitToken
from onggi.errors import UsageError
from onggi.options import Option
from onggi_common.agents.interface import Place

VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,299}")
_WORDS = re.compile(r"[A-Z]{1,12}[0-9]{0,2}(_[A-Z]{0,12}[0-9]{0,2})*")


@dataclass(frozen=True)
class NamedCredentials:
    stored: Sequence[str] = ()  # the names of user-wide secrets
    from_environment: Mapping[str, Sequence[str]] = field(default_factory=dict)  # name: hosts
    model_key_variable: str | None = None
    git_token_variable: str | None = None
    git_token: bool = True  # whether git's own stored token may be offered
    model_key: bool = True  # whether the model needs a key

    def check(self) -> None:
        """Makes the checks that need no server."""
        if self.model_key_variable and not self.model_key:
            raise UsageError(
                Option.MODEL_KEY_ENV,
                " and ",
                Option.NO_MODEL_KEY,
                " contradict each other; drop one",
            )
        if self.git_token_variable and not self.git_token:
            raise UsageError("--git-token-env and --no-git-token contradict each other; drop one")
        for name in (self.model_key_variable, self.git_token_variable):
            if name is not None:
                _value(name)
        for name, hosts in self.from_environment.items():
            _value(name, hosts)

    def stored_secrets(self, client: Client) -> list[Secret]:
        if not self.stored:
            return []
        known = {each.name: each for each in client.secrets() if not each.workspace_id}
        for name in self.stored:
            if name not in known:
                _check_name(name)
                raise UsageError(
                    f"you have no stored secret {_shown(name)} on {client.server_name}; "
                    f"`onggi secret set NAME --host HOST` stores one"
                )
            if known[name].problem:
                raise UsageError(known[name].problem)
        return [known[name] for name in self.stored]

    def named_git_token(self, address: str | None) -> GitToken | None:
        if not self.git_token_variable:
            return None
        if not (remote := parse_remote(address or "")):
            raise UsageError(
                Option.GIT_TOKEN_ENV, " needs a repository with an https or SSH address"
            )
        login = Login(remote.user or DEFAULT_USER, _value(self.git_token_variable))
        return GitToken(remote.host, login)

    def forward(self, client: Client, workspace_id: str) -> None:
        for name, hosts in self.from_environment.items():
            client.set_secret(name, _value(name), hosts, workspace_id=workspace_id)

    def headless_agent(
        self,
        client: Client,
        agent: SelectedAgent,
        allowed: Sequence[Secret],
        *,
        into: Workspace | None,
        yes: bool,
    ) -> AgentTransfer:
        """Finds a key for the agent's model, and refuses an agent that would have none."""
        held = self._hosts_by_name(client, allowed, into)
        # An agent with no settings picks its provider by the keys that it finds.
        place = Place(Path.home(), agent.cwd, dict.fromkeys(held, "held") | dict(os.environ))
        access = agent.access or agent.adapter.model_access(place, agent.bundle)
        if access and self.model_key_variable:
            access, yes = replace(access, key=_value(self.model_key_variable)), True
        elif access:
            named = access.variable in (*self.stored, *self.from_environment)
            if named or not (self.model_key and agent.access):
                access = replace(access, key=None)
        elif self.model_key_variable or (self.model_key and not (into or agent.description)):
            raise UsageError(
                f"{agent.adapter.title} has no model to use; choose one in its settings, or give "
                "its provider's key under the usual name, with ",
                Option.SECRET,
                " or ",
                Option.MODEL_KEY_ENV,
            )
        agent = replace(agent, access=access)
        keyed = set(held) if self.model_key or not access else {access.variable}
        model = model_keys.offer(client, agent.adapter, access, into=into, held=keyed, yes=yes)
        brokered = access and access.url.lower().startswith("https:")
        if model and brokered and self.model_key and not model.key:
            _require_key(agent.adapter.title, model, held.get(model.variable))
        return AgentTransfer(agent, model)

    def _hosts_by_name(
        self, client: Client, allowed: Sequence[Secret], into: Workspace | None
    ) -> dict[str, Sequence[str]]:
        from onggi_schema.api.secrets import secret_host

        held: dict[str, Sequence[str]] = {each.name: each.hosts for each in allowed}
        if into:
            held |= {each.name: each.hosts for each in client.secrets() if each.serves(into.id)}
        for name, hosts in self.from_environment.items():
            held[name] = [secret_host(each) for each in hosts]
        return held


def _require_key(title: str, model: model_keys.Model, hosts: Sequence[str] | None) -> None:
    if hosts is None:
        raise UsageError(
            f"{title} has no key for {model.host}. Name a variable that holds it with ",
            Option.MODEL_KEY_ENV,
            ", or use a stored one with ",
            Option.SECRET,
            f" {model.variable}; pass ",
            Option.NO_MODEL_KEY,
            " if the model needs none",
        )
    if model.host not in hosts:
        raise UsageError(
            f"secret {model.variable} may go to {', '.join(hosts)}, but {title}'s model is at "
            f"{model.host}; set it again with that host"
        )


def _check_name(name: str) -> None:
    if not VARIABLE_NAME.fullmatch(name):
        raise UsageError(
            "a credential is given by its name, of letters, digits and _, not by value"
        )


def _shown(name: str) -> str:
    """`--git-token-env $TOKEN` is an easy slip, and a token can pass for a name."""
    plain = _WORDS.fullmatch(name) and name not in os.environ.values()
    return name if plain else f"{name[:3]}…"


def _value(name: str, hosts: Sequence[str] = ()) -> str:
    from pydantic import ValidationError

    from onggi_schema.api.secrets import NewSecret

    _check_name(name)
    # A pasted secret often ends in a line break.
    if not (value := os.environ.get(name, "").strip()):
        raise UsageError(f"${_shown(name)} is not set, or is empty; export it for this command")
    try:
        NewSecret.model_validate({"value": value, "hosts": list(hosts)})
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise UsageError(f"${name} cannot be used: {cause}") from None
    return value
