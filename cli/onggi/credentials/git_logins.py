"""Finds the host that a repository is pushed to, and the token that this machine has for it."""

import contextlib
import os
import re
import signal
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from onggi.git.queries import repository_root
from onggi.state.failures import reported
from onggi_common.trees.config import without_credentials
from onggi_common.trees.git import environment, git, records

# GitLab wants this user name beside a token. GitHub and Gitea take any name.
DEFAULT_USER = "oauth2"

_HELPER_SECONDS = 30
# An empty GIT_ASKPASS also keeps git from core.askPass and SSH_ASKPASS.
_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}
_SCP_FORM = re.compile(r"(?:[^/]*@)?(?P<host>[^@/:]+):(?!//|:)/?(?P<path>.+)")
_SSH_SCHEMES = ("ssh", "git+ssh", "ssh+git")
_TOKEN_SHAPE = re.compile(r"(gh[pousr]_|github_pat_|glpat-).+|[\w=-]{32,}")


@dataclass(frozen=True)
class Login:
    user: str
    token: str = field(repr=False)
    expiry: int | None = None  # in Unix seconds


@dataclass(frozen=True)
class GitRemote:
    host: str  # of its HTTPS form, with the port unless that is 443
    path: str
    user: str = ""
    embedded: Login | None = None


def push_address(root: Path) -> str | None:
    """Gives the address that a plain `git push` would use, or else that of the first remote."""
    if not repository_root(root):
        return None
    with reported():
        listed = records(git(root, "config", "--list", "-z"), "\0")
        branch = git(root, "symbolic-ref", "--quiet", "--short", "HEAD", absent_ok=True)[:-1]
    config = {key: value for key, _, value in (record.partition("\n") for record in listed)}
    choices = (f"branch.{branch}.pushremote", "remote.pushdefault", f"branch.{branch}.remote")
    remotes = [found[1] for key in config if (found := re.fullmatch(r"remote\.(.+)\.url", key))]
    for name in (*map(config.get, choices), "origin", *remotes):
        if name in remotes:
            return config.get(f"remote.{name}.pushurl") or config[f"remote.{name}.url"]
    return None


def parse_remote(address: str) -> GitRemote | None:
    """Gives None for an address that takes no token, such as a path or plain HTTP."""
    if not address.isprintable():
        return None
    if scp := _SCP_FORM.fullmatch(address):
        address = f"ssh://{scp['host']}/{scp['path']}"
    try:
        # A password with a bare `/` or `#` would otherwise be taken for the host.
        url, plain = urlsplit(address), urlsplit(without_credentials(address) or "")
        host, port = (plain.hostname or "").removesuffix("."), plain.port
    except ValueError:
        return None
    if not re.fullmatch(r"[a-z0-9_.-]+", host) or plain.scheme not in ("https", *_SSH_SCHEMES):
        return None
    if plain.scheme != "https":
        return GitRemote(host, plain.path)
    host += f":{port}" if port not in (None, 443) else ""
    if url.hostname != plain.hostname:
        return GitRemote(host, plain.path)
    user = unquote(url.username or "")
    embedded = _login(user, unquote(url.password or ""))
    return GitRemote(host, plain.path, "" if embedded else user, embedded)


def stored_login(remote: GitRemote, directory: Path) -> Login | None:
    """Gives the login that the user's credential helpers have, if they need not prompt for it."""
    user = f"{quote(remote.user, safe='')}@" if remote.user else ""
    question = f"url=https://{user}{remote.host}{remote.path}\n\n"
    with (
        reported(),
        subprocess.Popen(
            ["git", "-c", "credential.interactive=false", "credential", "fill"],
            cwd=directory,
            env=environment() | _NO_PROMPTS,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # so that no helper can open the terminal
        ) as process,
    ):
        try:
            answer, _ = process.communicate(os.fsencode(question), _HELPER_SECONDS)
        except subprocess.TimeoutExpired:
            return None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    fields = dict(re.findall(r"^(\w+)=(.*)$", os.fsdecode(answer), re.MULTILINE))
    login = _login(fields.get("username", ""), fields.get("password", ""))
    if login and re.fullmatch(r"[0-9]{1,10}", expiry := fields.get("password_expiry_utc", "")):
        return replace(login, expiry=int(expiry))
    return login


def _login(user: str, password: str) -> Login | None:
    """The user name enters the sandbox, so a token that is given as the name is taken out of it."""
    if user and password in (user, "x-oauth-basic"):
        return Login(DEFAULT_USER, user)
    if _TOKEN_SHAPE.fullmatch(user):
        return Login(DEFAULT_USER, password if len(password) >= 20 else user)
    return Login(user or DEFAULT_USER, password) if password else None
