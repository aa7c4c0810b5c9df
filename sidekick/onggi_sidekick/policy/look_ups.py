"""Decides whether an SRV or TXT query may go to the server's resolver, in pure functions.

Whoever runs a name's DNS sees each label that is asked for. So the labels in front of an allowed
name must come from a fixed list, unless the policy allows the whole name.
"""

from onggi_sidekick.policy.decision import Reason, decide_on_any_port
from onggi_sidekick.policy.rules import Policy

_TCP_SERVICES = (
    "autodiscover caldav caldavs carddav carddavs etcd-client etcd-client-ssl grpc grpclb http "
    "https imap imaps kerberos ldap ldaps matrix matrix-fed mongodb mysql mysqlx pop3 pop3s "
    "postgresql sip sips submission submissions xmpp-client xmpp-server xmpps-client"
)
_PREFIXES = {
    "SRV": (*(f"_{each}._tcp." for each in _TCP_SERVICES.split()), "_kerberos._udp.", "_sip._udp."),
    "TXT": ("_dmarc.", "_grpc_config.", "_kerberos.", "_mta-sts."),
}


def decide_look_up(policy: Policy, name: str, kind: str) -> tuple[str, Reason]:
    """Returns the name that the verdict is about, and the verdict. `kind` is SRV or TXT."""
    whole = decide_on_any_port(policy, name)
    prefix = next(filter(name.startswith, _PREFIXES[kind]), None)
    if prefix is None or whole is Reason.DENIED:
        return name, whole
    host = name.removeprefix(prefix)
    reason = decide_on_any_port(policy, host)
    return (name, whole) if reason is Reason.NOT_LISTED and whole.allowed else (host, reason)
