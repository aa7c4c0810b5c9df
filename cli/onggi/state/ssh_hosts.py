"""The record of `onggi-<name>` hosts, and the config and known_hosts that are written from it.

A host keeps its alias while its workspace keeps its name, so a newcomer, such as a workspace that
somebody shares, never takes over an alias that scripts and git remotes already use.
"""

import contextlib
import dataclasses
import re
import shlex
import sys
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from onggi.errors import OnggiError, UsageError
from onggi.state.json_file import IfDamaged, JsonFile
from onggi_common.home.files import holding, replace_privately
from onggi_common.home.paths import config_directory
from onggi_common.sandbox import GUEST_VARIABLE

_NAME_LENGTH = 40
# ssh takes the first value that it meets, so these win over the user's `Host *`.
_OPTIONS = """\
  User sandbox
  CanonicalizeHostname no
  ProxyUseFdpass no
  ControlPath none
  RemoteCommand none
  PreferredAuthentications none
  IdentityAgent none
  ForwardAgent no
  ForwardX11 no
  GSSAPIDelegateCredentials no
  Tunnel no
  PermitLocalCommand no
  StrictHostKeyChecking yes
  GlobalKnownHostsFile /dev/null
  UpdateHostKeys no
  VerifyHostKeyDNS no
  HostKeyAlgorithms ssh-ed25519
  KexAlgorithms curve25519-sha256
  Ciphers aes128-gcm@openssh.com
  ConnectTimeout 600
  ServerAliveInterval 15
"""


@dataclass(frozen=True)
class Host:
    alias: str
    name: str
    server: str
    workspace: str
    key: str
    guest: str = ""  # The user's name, if they are a guest there.


@dataclass
class HostList:
    hosts: list[Host] = field(default_factory=list)
    # The environment that the proxy restores; see `editors/environment.py`.
    variables: dict[str, str | None] = field(default_factory=dict)

    def find(self, server: str, workspace: str) -> Host | None:
        return next((h for h in self.hosts if (h.server, h.workspace) == (server, workspace)), None)

    def drop(self, server: str, workspaces: Collection[str]) -> None:
        self.hosts = [h for h in self.hosts if h.server != server or h.workspace not in workspaces]

    def put(
        self,
        server: str,
        workspace: str,
        name: str,
        key: str,
        avoid: Collection[str],
        guest: str = "",
    ) -> Host:
        """`avoid` holds the aliases of the user's own hosts."""
        if not re.fullmatch(r"ssh-ed25519 [A-Za-z0-9+/]{68}", key):
            raise OnggiError(f"{server} gave a malformed host key; tell its operator")
        old = self.find(server, workspace)
        self.drop(server, {workspace})
        if old and old.name == name:
            alias = old.alias
        else:
            taken = {*avoid, *(each.alias for each in self.hosts)}
            alias = next(each for each in _aliases(name, workspace) if each not in taken)
        self.hosts.append(Host(alias, name, server, workspace, key, guest))
        return self.hosts[-1]


def _aliases(name: str, workspace: str) -> Iterator[str]:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    stem = re.sub(r"[^a-z0-9_.]+", "-", plain)[:_NAME_LENGTH].strip("-.")
    short = re.sub(r"[^0-9a-f]", "0", workspace[:8])
    if stem:
        yield f"onggi-{stem}"
    yield (longer := f"onggi-{stem}-{short}" if stem else f"onggi-{short}")
    yield from (f"{longer}-{number}" for number in range(2, sys.maxsize))


def record_path() -> Path:
    return config_directory() / "ssh" / "hosts.json"


def config_path() -> Path:
    path = record_path().with_name("config")
    # ssh expands these characters, in ways that differ between its options and its versions.
    if re.search(r'["\\$%*?[]', str(path)) or not str(path).isprintable():
        raise UsageError(
            f"ssh cannot include {path}, whose name has special characters; "
            "set XDG_CONFIG_HOME or ONGGI_HOME to a plainer folder"
        )
    return path


def read(path: Path) -> HostList:
    saved = _file(path).parse(
        lambda it: HostList([Host(**each) for each in it["hosts"]], it["variables"])
    )
    return saved or HostList()


def _file(path: Path) -> JsonFile:
    return JsonFile(path, "delete it", {"hosts": list, "variables": dict}, IfDamaged.START_OVER)


@contextlib.contextmanager
def editing() -> Iterator[HostList]:
    config, record = config_path(), record_path()
    config.parent.mkdir(mode=0o700, exist_ok=True)
    with holding(config.with_name("lock")):
        saved = read(record)
        yield saved
        saved.hosts.sort(key=lambda host: host.alias)
        known = config.with_name("known_hosts")
        heading = "# Written by `onggi ssh-config`. Changes here are overwritten.\n"
        _file(record).write(**dataclasses.asdict(saved))
        replace_privately(known, "".join(f"{h.alias} {h.key}\n" for h in saved.hosts))
        replace_privately(config, heading + "".join(_block(h, record, known) for h in saved.hosts))


def _block(host: Host, record: Path, known: Path) -> str:
    # -P is needed since ssh runs this in the current directory, which may be an untrusted
    # repository.
    proxy = [sys.executable, "-EP", "-m", "onggi.editors.proxy", str(record), host.alias]
    variable = f"{GUEST_VARIABLE}={host.guest.encode().hex()}" if host.guest else "ONGGI=1"
    return (
        f"\nHost {host.alias}\n"
        f"  HostName {host.alias}\n"
        f"  HostKeyAlias {host.alias}\n"
        f"  ProxyCommand {shlex.join(proxy).replace('%', '%%')}\n"
        f'  UserKnownHostsFile "{known}"\n'
        f"  SetEnv {variable}\n"
        f"{_OPTIONS}"
    )
