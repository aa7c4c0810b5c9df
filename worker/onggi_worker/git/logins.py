"""Makes git log in to each host with its placeholder, and use HTTPS in place of SSH.

All these settings are in one file, which GIT_CONFIG_SYSTEM names. So running programs see a change,
the user's own settings win, and we write neither ~/.gitconfig nor a repository's config. The same
file sets up Git LFS's filter, so that it works in a clone and at a first `git lfs track`.
"""

import contextlib
import glob
import json
import os
import re
import shutil
from pathlib import Path

from onggi_common.channel.calls import CallError
from onggi_common.home.files import replace_privately
from onggi_common.trees import lfs
from onggi_worker.system.environment import git_settings_path

_FIELDS = {
    "host": r"([A-Za-z0-9_.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?",
    "user": r"[^\x00-\x1f\x7f\ud800-\udfff]+",
    "placeholder": r"\w+",
}
# Matches an SSH address up to its path, as ssh://user@host:port/ or as user@host:
_SSH_START = re.compile(
    r"""^[ \t]*(?:push)?url[ \t]*=[ \t]*"?(?P<start>
        (?:ssh|git\+ssh|ssh\+git)://(?:[\w.+-]+@)?(?P<url_host>[\w.-]+)(?::[0-9]*)?/
      | (?:[\w.+-]+@)?(?P<scp_host>[\w.-]+):(?!//)/?
    )""",
    re.VERBOSE | re.MULTILINE,
)
_MAX_CONFIG_CHARACTERS = 2**20

Login = dict[str, str]


def apply(logins: object) -> None:
    """Replace all logins with these, each a `host`, a `user` and a `placeholder`."""
    checked = _checked(logins)
    _saved_logins().parent.mkdir(parents=True, exist_ok=True)
    replace_privately(_saved_logins(), json.dumps(checked))
    replace_privately(Path(git_settings_path()), _settings(checked))


def notice_remotes() -> None:
    """Adds URL rewrites for repositories that arrived since. A failure must not stop a session."""
    with contextlib.suppress(OSError, ValueError, CallError):
        if logins := json.loads(_saved_logins().read_bytes()):
            apply(logins)


def _saved_logins() -> Path:
    return Path(git_settings_path()).with_name("git-logins.v1.json")


def _checked(logins: object) -> list[Login]:
    if isinstance(logins, list) and all(
        isinstance(login, dict)
        and isinstance(login.get(field), str)
        and re.fullmatch(pattern, login[field])
        for login in logins
        for field, pattern in _FIELDS.items()
    ):
        return logins
    raise CallError("invalid", "each git login must be a host, a user and a placeholder")


def _settings(logins: list[Login]) -> str:
    lines = ["[include]", "path = /etc/gitconfig"]
    if shutil.which("git-lfs"):
        lines += ['[filter "lfs"]', *(f"{key} = {value}" for key, value in lfs.FILTER.items())]
    rewritten = {}
    for login in logins:
        host = login["host"].lower().removesuffix(":443")
        answer = f'!f() {{ test "$1" != get || echo password={login["placeholder"]}; }}; f'
        lines += [f'[credential "https://{host}"]', f"username = {_quoted(login['user'])}"]
        lines += ["helper =", f"helper = {_quoted(answer)}"]
        name = re.sub(r":[0-9]+$", "", host)
        if name == host or name not in rewritten:
            rewritten[name] = host
    in_use = _ssh_starts_in_use() if logins else {}
    for name, host in rewritten.items():
        usual = {f"git@{name}:", f"git@{name}:/", f"ssh://git@{name}/", f"ssh://git@{name}:22/"}
        lines.append(f'[url "https://{host}/"]')
        lines += [f"insteadOf = {start}" for start in sorted(usual | in_use.get(name, set()))]
    return "\n".join(lines) + "\n"


def _ssh_starts_in_use() -> dict[str, set[str]]:
    """Returns, by host, the prefixes of the SSH addresses that the home's repositories use.

    Git rewrites only literal prefixes, so it must be told each SSH user and port.
    """
    starts: dict[str, set[str]] = {}
    for pattern in ("*/.git/config", "*/.gitmodules"):
        for name in glob.glob(pattern, root_dir=os.environ["HOME"], include_hidden=True):
            for found in _SSH_START.finditer(_text_of(Path(os.environ["HOME"], name))):
                host = (found["url_host"] or found["scp_host"]).lower()
                starts.setdefault(host, set()).add(found["start"])
    return starts


def _text_of(path: Path) -> str:
    with contextlib.suppress(OSError):
        if path.is_file():  # Opening a pipe would hang the worker.
            with path.open(errors="replace") as file:
                return file.read(_MAX_CONFIG_CHARACTERS)
    return ""


def _quoted(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
