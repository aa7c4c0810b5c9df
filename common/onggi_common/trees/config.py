"""Decides which git settings are sent.

It is an allow list, as config holds secrets and commands.
"""

import os
import re

from onggi_common.trees.git import Repository, records, terminated
from onggi_common.trees.state import Section

# These settings affect status, diff and log, or say where branches come from. None of them names a
# program.
_SINGLE = re.compile(
    r"""core\.(abbrev|autocrlf|eol|filemode|quotepath|symlinks|whitespace|sparsecheckout(cone)?)
      | index\.sparse | extensions\.partialclone
      | status\.(branch|relativepaths|renames|short|showuntrackedfiles|submodulesummary)
      | diff\.(algorithm|context|ignoresubmodules|mnemonicprefix|noprefix|renames|submodule)
      | log\.(abbrevcommit|date|decorate|follow|mailmap)
      | pull\.(ff|rebase) | push\.(autosetupremote|default) | remote\.pushdefault
      | branch\..+\.(pushremote|rebase|remote)
      | remote\..+\.(partialclonefilter|promisor|tagopt)
      | submodule\..+\.(active|branch|ignore|url)""",
    re.VERBOSE,
)
_MULTIPLE = re.compile(r"remote\..+\.(fetch|push|pushurl|url)|branch\..+\.merge|submodule\.active")
_HOOKS = "core.hookspath"
_ADDRESS_KEYS = (".url", ".pushurl", ".remote", ".pushremote", ".pushdefault", ".partialclone")
_URL = re.compile(r"((?:[\w+.-]+::)?[\w+.-]+://)(.*)", re.DOTALL)
_HOST_AND_PATH = re.compile(r"(\[[^]/@]*\]|[^:/@]*)(:\d*)?(/.*)?", re.DOTALL)

Entry = tuple[str, str]


def read_entries(repository: Repository, *options: str) -> list[Entry]:
    listed = records(repository.git("config", "--list", "-z", *options), "\0")
    parts = (record.partition("\n") for record in listed)
    return [(key, value if has_value else "true") for key, has_value, value in parts]


def safe_settings(entries: list[Entry]) -> Section:
    settings: Section = {}
    for key, value in entries:
        # Git names a remote after its URL when it is given only that.
        name = key.partition(".")[2].rpartition(".")[0]
        if "://" in name and without_credentials(name) != name:
            continue
        safe = without_credentials(value) if key.endswith(_ADDRESS_KEYS) else value
        if safe is None:
            continue
        if _SINGLE.fullmatch(key) or (key == _HOOKS and _stays_inside(value)):
            settings[key] = terminated([safe], "\0")
        elif _MULTIPLE.fullmatch(key):
            settings[key] = settings.get(key, "") + terminated([safe], "\0")
    return settings


def with_tracked_hooks(
    settings: Section, repository: Repository, entries: list[Entry], index: Section
) -> Section:
    """Keeps `core.hooksPath` only if git tracks that folder, since no other hook is sent."""
    rest = {key: value for key, value in settings.items() if key != _HOOKS}
    # The last value comes from our own command line, which turns hooks off.
    if not (paths := [value for key, value in entries if key == _HOOKS][:-1]):
        return rest
    top = repository.directory.resolve()
    folder = os.path.relpath((top / os.path.expanduser(paths[-1])).resolve(), top)
    tracked = any(name.startswith(f"{folder}/") for name in index)
    return rest | {_HOOKS: f"{folder}\0"} if tracked and _stays_inside(folder) else rest


def _stays_inside(path: str) -> bool:
    return not path.startswith(("/", "~", "%(", ":(")) and ".." not in path.split("/")


def is_partial(settings: Section) -> bool:
    return any(key.endswith((".promisor", ".partialclone")) for key in settings)


def without_credentials(address: str) -> str | None:
    """Gives a remote's address without user, password or query, or None if it stays unsafe."""
    if url := _URL.fullmatch(address):
        scheme, rest = url.groups()
        user = ""
        while not _HOST_AND_PATH.fullmatch(re.split("[?#]", rest)[0]):
            # People do paste passwords with a bare `@`, `/` or `#` in them.
            user_info, found, rest = rest.partition("@")
            if not found:
                return None
            user = user or user_info.partition(":")[0] + "@"
        # Over SSH the user is an account name, as in git@; over HTTP it is often the token.
        return scheme + (user if "ssh" in scheme else "") + re.split("[?#]", rest)[0]
    if re.match(r"[\w+.-]+::", address):
        return None  # This is a remote helper's own syntax, which for ext:: is a command line.
    return re.sub(r"^([^/:@]*):.*@(?=[^/@]*:)", r"\1@", address)
