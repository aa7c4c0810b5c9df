"""The offer to forward a git token. None leaves this machine without the user's yes."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from onggi.client import Client
from onggi.consent import Forwarding
from onggi.errors import ApiError, OnggiError, UsageError
from onggi.git_credentials import DEFAULT_USER, Login, Remote, parse_remote, stored_login
from onggi.output import interactive, note, warn
from onggi.records import Workspace
from onggi_common.trees.config import without_credentials

_TOKEN = re.compile(r"(?! )[ -~]{1,8192}(?<! )")


@dataclass(frozen=True)
class GitToken:
    host: str
    login: Login

    def forward(self, client: Client, workspace_id: str) -> None:
        client.set_secret(
            _secret_name(self.host),
            self.login.token,
            [self.host],
            workspace_id=workspace_id,
            kind="git",
            user=self.login.user,
            in_environment=False,
        )
        note(f"Forwarded your token for {self.host}; the sandbox holds only a placeholder.")


def offer(
    client: Client, address: str, directory: Path, *, into: Workspace | None, yes: bool
) -> GitToken | None:
    if not (remote := parse_remote(address)):
        return None
    answer = _forwarding(client, remote.host).remembered()
    agreed = answer or yes
    if answer is False or not (agreed or interactive()):
        return None
    has_one = bool(into and _has_token(client, into, remote.host))
    if has_one and not agreed:
        return None
    if login := remote.embedded or stored_login(remote, directory):
        if not (agreed or _agrees(client, remote)):
            return None
    elif interactive() and not yes and not has_one:
        login = _typed_login(client, remote.host)
    if not login:
        return None
    if not (_TOKEN.fullmatch(login.token) and login.user.isprintable()):
        warn(f"the token for {remote.host} is too long or not plain text, so it was not forwarded")
        return None
    return GitToken(remote.host, login)


def address_to_clone(address: str, token: GitToken | None) -> str:
    """Without its credentials, which go as a secret or not at all."""
    plain, remote = without_credentials(address), parse_remote(address)
    only_a_name = remote and remote.user and "?" not in address
    if plain is None:
        raise UsageError("the repository must be an https, http, git or SSH address")
    if plain != address and not (token or only_a_name):
        raise UsageError(
            "the repository's address holds credentials; leave them out, "
            "or agree to forward the token of an https address, as with --yes"
        )
    return plain


@contextlib.contextmanager
def explaining_refused_logins() -> Iterator[None]:
    """Adds the next step to git's own words about a clone that its host refused."""
    try:
        yield
    except ApiError as error:
        if not re.search("could not read Username|Authentication failed", str(error)):
            raise
        raise OnggiError(
            f"{error}\nThe repository is private or misspelt. Forward a token that can read it: "
            "run teleport on a terminal, or with --yes if git has one stored"
        ) from error


def forget(client: Client, host: str) -> bool:
    """Drop the answer for this host on this server. False if there was none."""
    return _forwarding(client, host).forget()


def _forwarding(client: Client, host: str) -> Forwarding:
    return Forwarding("git token", host, client.server_name)


def _secret_name(host: str) -> str:
    return "git-token-" + re.sub(r"[^A-Za-z0-9_-]", "_", host)


def _has_token(client: Client, workspace: Workspace, host: str) -> bool:
    held = ((each.workspace_id, each.name) for each in client.secrets())
    return (workspace.id, _secret_name(host)) in held


def _explain(client: Client, host: str) -> None:
    note(
        f"With a token for {host}, git can fetch and push in the workspace. It is kept on "
        f"{client.server_name}, outside the sandbox, whose programs can use it but not read it."
    )


def _agrees(client: Client, remote: Remote) -> bool:
    _explain(client, remote.host)
    source = "in the repository's address" if remote.embedded else "that git has stored"
    return _forwarding(client, remote.host).ask(f"Forward the token {source}?")


def _typed_login(client: Client, host: str) -> Login | None:
    import typer

    _explain(client, host)
    question = f"Token for {host} (hidden; Enter skips, `never` stops asking)"
    typed = typer.prompt(question, "", show_default=False, hide_input=True, err=True).strip()
    if typed.lower() == "never":
        _forwarding(client, host).remember(False)
        return None
    return Login(DEFAULT_USER, typed) if typed else None
