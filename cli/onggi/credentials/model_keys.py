"""Offers to forward a model's key to the broker. No key leaves without the user's yes."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from onggi.api.client import Client
from onggi.api.models import Workspace
from onggi.credentials.forwarding import Forwarding, checked_token
from onggi.errors import ApiError
from onggi.options import Option
from onggi.state import answers
from onggi.ui.reporter import ask, interactive, note, warn
from onggi_common.agents.interface import Adapter, ModelAccess


@dataclass(frozen=True)
class Model:
    host: str  # with its port, unless that is 443
    variable: str
    key: str | None = field(default=None, repr=False)

    def forward(self, client: Client, workspace_id: str) -> None:
        if not self.key:
            return
        try:
            client.set_secret(
                self.variable, self.key, [self.host], workspace_id=workspace_id, kind="model"
            )
        except ApiError as error:
            if error.status != 400:
                raise
            warn(f"your key for {self.host} was not forwarded: {error}")
        else:
            note(f"Forwarded your key for {self.host}; the sandbox holds only a placeholder.")


def offer(
    client: Client,
    adapter: Adapter,
    access: ModelAccess | None,
    *,
    into: Workspace | None,
    held: set[str],
    yes: bool,
) -> Model | None:
    """`held` names the user-wide secrets that this teleport takes along."""
    title = adapter.title
    if not access or not (host := _host(access.url)):
        warn(
            f"{title}'s model is unknown or on this machine; `onggi egress log` will show its host"
        )
        return None
    has_one = access.variable in held or bool(into and _has_key(client, into, access.variable))
    key = None
    if not access.url.lower().startswith("https:"):
        if access.key:
            warn(f"your key stays here, as {host} has no TLS; give the model an https address")
    elif not access.key:
        key = None if has_one else _guide(adapter, access, yes=yes)
    elif _agrees(client, host, yes=yes):
        key = access.key
    elif not has_one:
        note(
            f"Your key for {host} stays here, so {title} has none there; ",
            Option.FORWARD_MODEL_KEY,
            " forwards it.",
        )
    return Model(host, access.variable, key)


def undecided(
    client: Client, access: ModelAccess, into: Workspace | None, held: set[str]
) -> str | None:
    """Gives the model's host, if there is a key for it that only lacks the user's yes."""
    if not (access.key and access.url.lower().startswith("https:") and (host := _host(access.url))):
        return None
    if access.variable in held or forwarding(client, host).remembered() is not None:
        return None
    return None if into and _has_key(client, into, access.variable) else host


def forget(client: Client, host: str) -> bool:
    """Drops the answers for this host on this server. Gives False if there was none."""
    return forwarding(client, host).forget()


def _host(url: str) -> str | None:
    from onggi_schema.api.secrets import secret_host

    try:
        parts = urlsplit(url)
        name, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
        if name in ("localhost", "::1") or name.startswith("127."):
            return None  # In the sandbox, this name would not mean the user's machine.
        return secret_host(f"[{name}]:{port}" if ":" in name else f"{name}:{port}")
    except ValueError:
        return None


def forwarding(client: Client, host: str) -> Forwarding:
    return Forwarding("model key", host, client.server_name)


def _has_key(client: Client, workspace: Workspace, variable: str) -> bool:
    return any(each.name == variable and each.serves(workspace.id) for each in client.secrets())


def _agrees(client: Client, host: str, *, yes: bool) -> bool:
    if (known := forwarding(client, host).remembered()) is False:
        note(f"You answered never for {host}; `onggi model-key forget {host}` takes that back.")
    return yes if known is None else known


def _guide(adapter: Adapter, access: ModelAccess, *, yes: bool) -> str | None:
    """Says how to get a key. A user with a subscription is told once, and may paste a token."""
    lacking = f"{adapter.title} will have no key in the workspace (${access.variable})."
    guided = f"guided to a token for {adapter.name}"
    if access.subscription and answers.remembered(guided):
        note(lacking)
        return None
    note(f"{lacking} {access.advice}".strip())
    if not access.subscription:
        return None
    typed = ""
    if interactive() and not yes:
        question = "Paste one to forward it to the broker (hidden; Enter skips)"
        typed = ask(question, hidden=True)
    answers.remember(guided, True)
    return checked_token(typed)
