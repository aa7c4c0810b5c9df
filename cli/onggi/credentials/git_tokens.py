"""Offers to forward a git token to the broker. No token leaves without the user's yes."""

import contextlib
import json
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from onggi.api.client import Client
from onggi.api.models import Secret, Workspace
from onggi.credentials.forwarding import Forwarding, checked_token
from onggi.credentials.git_logins import DEFAULT_USER, GitRemote, Login, parse_remote, stored_login
from onggi.errors import ApiError, OnggiError, UsageError
from onggi.options import Option
from onggi.state import folders
from onggi.ui.reporter import ask, note, warn
from onggi_common.home.files import replace_privately
from onggi_common.trees.config import without_credentials

_TOKEN = re.compile(r"(?! )[ -~]{1,8192}(?<! )")


@dataclass(frozen=True)
class GitToken:
    host: str
    login: Login
    # If the token came from git, the user's yes also holds for the one that git has next.
    renewable: bool = False

    def forward(self, client: Client, workspace_id: str) -> None:
        secret = client.set_secret(
            _secret_name(self.host),
            self.login.token,
            [self.host],
            workspace_id=workspace_id,
            kind="git",
            user=self.login.user,
            in_environment=False,
        )
        if self.renewable:
            receipt = _receipt(workspace_id, self.host)
            receipt.parent.mkdir(parents=True, exist_ok=True)
            replace_privately(receipt, _receipt_text(secret, self.login))
        note(f"Forwarded your token for {self.host}; the sandbox holds only a placeholder.")
        if self.login.expiry:
            when = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(self.login.expiry))
            note(f"It expires at {when}; teleporting to this workspace again renews it.")


def offer(
    client: Client, address: str, directory: Path, *, into: Workspace | None, yes: bool
) -> GitToken | None:
    """Gives the token that needs no question: after a yes or an `always`, or as a renewal."""
    if not (remote := parse_remote(address)):
        return None
    if (answer := forwarding(client, remote.host).remembered()) is False:
        return None
    if answer or yes:
        return find(remote, directory)
    held = _held(client, into, remote.host) if into else None
    return _renewal(held, remote, directory) if held else None


def undecided(client: Client, address: str, into: Workspace | None) -> GitRemote | None:
    """Gives the remote, unless an `always`, a `never` or the workspace's own token settles it."""
    remote = parse_remote(address)
    if not remote or forwarding(client, remote.host).remembered() is not None:
        return None
    return None if into and _held(client, into, remote.host) else remote


def find(remote: GitRemote, directory: Path) -> GitToken | None:
    return _checked(remote.host, remote.embedded or stored_login(remote, directory), renewable=True)


def typed(client: Client, host: str) -> GitToken | None:
    note(
        f"With a token for {host}, git can fetch and push in the workspace. It is kept on "
        f"{client.server_name}, outside the sandbox, whose programs can use it but not read it."
    )
    line = ask(f"Token for {host} (hidden; Enter skips, `never` stops asking)", hidden=True)
    if line.lower() == "never":
        forwarding(client, host).remember(False)
        return None
    token = checked_token(line)
    return _checked(host, Login(DEFAULT_USER, token), renewable=False) if token else None


def _renewal(held: Secret, remote: GitRemote, directory: Path) -> GitToken | None:
    """Gives git's current token, if the workspace's token also came from git, for the same user.

    A token that was typed or set by hand may have less authority on purpose, so it is left alone.
    """
    receipt = _receipt(str(held.workspace_id), remote.host)
    if not receipt.is_file():
        return None
    login = remote.embedded or stored_login(remote, directory)
    if not login or receipt.read_bytes() != _receipt_text(held, login):
        return None
    return _checked(remote.host, login, renewable=True)


def _receipt(workspace_id: str, host: str) -> Path:
    return folders.of_workspace(workspace_id) / f"{_secret_name(host)[:200]}.receipt"


def _receipt_text(secret: Secret, login: Login) -> bytes:
    return json.dumps({"format": 1, "set": secret.updated_at, "user": login.user}).encode()


def _checked(host: str, login: Login | None, *, renewable: bool) -> GitToken | None:
    if not login:
        return None
    if not (_TOKEN.fullmatch(login.token) and login.user.isprintable()):
        warn(f"the token for {host} is too long or not plain text, so it was not forwarded")
        return None
    return GitToken(host, login, renewable)


def address_to_clone(address: str, token: GitToken | None) -> str:
    """Takes the credentials out of the address. They go as a secret or not at all."""
    plain, remote = without_credentials(address), parse_remote(address)
    only_a_name = remote and remote.user and "?" not in address
    if plain is None:
        raise UsageError("the repository must be an https, http, git or SSH address")
    if plain != address and not (token or only_a_name):
        raise UsageError(
            "the repository's address holds credentials; leave them out, "
            "or agree to forward the token of an https address, as with ",
            Option.FORWARD_GIT_TOKEN,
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
            "run teleport on a terminal, or with ",
            Option.FORWARD_GIT_TOKEN,
            " if git has one stored",
        ) from error


def forget(client: Client, host: str) -> bool:
    """Drops the answers for this host on this server. Gives False if there was none."""
    return forwarding(client, host).forget()


def forwarding(client: Client, host: str) -> Forwarding:
    return Forwarding("git token", host, client.server_name)


def _secret_name(host: str) -> str:
    return "git-token-" + re.sub(r"[^A-Za-z0-9_-]", "_", host)


def _held(client: Client, workspace: Workspace, host: str) -> Secret | None:
    wanted = (workspace.id, _secret_name(host))
    return next(
        (each for each in client.secrets() if (each.workspace_id, each.name) == wanted), None
    )
