"""Splits a workspace's secrets in two: values for its sidekick, and placeholders for its worker."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from onggi_common.channel.framing import Message
from onggi_controller.crypto.vault import UnreadableError, Vault
from onggi_controller.store.tables import Secret, Workspace
from onggi_schema.api.secrets import secret_host, with_port


@dataclass
class Credentials:
    authority: dict[str, str] | None = field(default=None, repr=False)
    secrets: list[Message] = field(default_factory=list, repr=False)
    model_hosts: set[str] = field(default_factory=set)
    git_logins: dict[str, Message] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def added_to(self, configuration: Message) -> Message:
        """Adds the secrets and their hosts to a sidekick's configuration."""
        return configuration | {
            "gitHosts": sorted({*configuration["gitHosts"], *map(with_port, self.git_logins)}),
            "modelHosts": sorted(map(with_port, self.model_hosts)),
            "secrets": self.secrets,
            "authority": self.authority,
        }

    def for_worker(self, company_certificates: str) -> Message:
        own = self.authority["certificate"] if self.authority else ""
        return {
            "certificates": own + company_certificates,
            "variables": self.variables,
            "gitLogins": list(self.git_logins.values()),
        }


def gather_credentials(workspace: Workspace, rows: Sequence[Secret], vault: Vault) -> Credentials:
    if not workspace.owner_id:
        return Credentials()
    # The CA comes before any secret: a program reads its trust store when it starts.
    credentials = Credentials(vault.authority(workspace.id))
    if workspace.install_phase != "done":
        return credentials  # the install window may yet open, or is open
    credentials.model_hosts.update(workspace.model_hosts, workspace.run_hosts)
    # The workspace's own secrets come last, so that their git logins win.
    for row in sorted(rows, key=lambda row: row.workspace_id is not None):
        try:
            value = vault.open(row)
        except UnreadableError as error:
            credentials.problems.append(str(error))
            continue
        logins = dict(_git_logins(workspace, row))
        for host, user in logins.items():
            credentials.git_logins[host] = {
                "host": host,
                "user": user,
                "placeholder": row.placeholder,
            }
        if hosts := sorted({*row.hosts, *logins}):
            credentials.secrets.append(
                {"placeholder": row.placeholder, "value": value, "hosts": hosts}
            )
        if row.kind == "model":
            credentials.model_hosts.update(row.hosts)
        if row.in_environment:
            credentials.variables[row.name] = row.placeholder
    return credentials


def _git_logins(workspace: Workspace, row: Secret) -> Iterator[tuple[str, str]]:
    if row.git_user:
        yield from ((host, row.git_user) for host in row.hosts)
    # An identity never names a user-wide secret, which was allowed for its own hosts alone.
    if row.workspace_id and row.kind != "model":
        for host, login in workspace.git_logins.items():
            if login["secret_ref"] == row.name:
                with contextlib.suppress(ValueError):
                    # A workspace's token must not send a secret past the hosts that it was set for.
                    if secret_host(host) in row.hosts or not row.hosts:
                        yield secret_host(host), login["user"] or "git"
