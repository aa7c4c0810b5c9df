"""Decides whether a connection may pass, in pure functions that return a named reason.

A name is judged before it is resolved, so a refused name never reaches a DNS server. Then each
address that it resolves to is checked too.
"""

import enum
from collections.abc import Callable, Iterable

from onggi_schema.egress_rules import Rule
from onggi_sidekick.policy.hosts import Address, forms, in_public_range
from onggi_sidekick.policy.rules import Policy

IsOwn = Callable[[Address], bool]


class Reason(enum.StrEnum):
    LISTED = "listed"
    GRANTED = "granted"
    GIT_HOST = "git-host"
    MODEL_HOST = "model-host"
    INSTALL_WINDOW = "install-window"
    OPEN_BY_DEFAULT = "open-by-default"
    UNRESOLVED = "unresolved"
    UNREACHABLE = "unreachable"
    UPSTREAM_CERTIFICATE = "upstream-certificate"
    UPSTREAM_PROTOCOL = "upstream-protocol"
    SECRET_IN_DOWNLOAD = "secret-in-download"
    PROXY_REFUSED = "proxy-refused"
    PROXY_LOGIN = "proxy-login"
    PROXY_UNREACHABLE = "proxy-unreachable"

    NOT_LISTED = "not-listed"
    DECLINED = "declined"
    DENIED = "denied"
    DENIED_ADDRESS = "denied-address"
    INTERNAL_ADDRESS = "internal-address"
    CLOSED = "closed"
    TLS_NAME_MISMATCH = "tls-name-mismatch"
    HOST_MISMATCH = "host-mismatch"
    MALFORMED_REQUEST = "malformed-request"
    UNKNOWN_ADDRESS = "unknown-address"
    NOT_CONFIGURED = "not-configured"
    TOO_MANY_CONNECTIONS = "too-many-connections"

    @property
    def allowed(self) -> bool:
        """Whether the policy allowed the connection, even if the host then failed to answer."""
        return self in _ALLOWED


_ALLOWED = {
    Reason.LISTED,
    Reason.GRANTED,
    Reason.GIT_HOST,
    Reason.MODEL_HOST,
    Reason.INSTALL_WINDOW,
    Reason.OPEN_BY_DEFAULT,
    Reason.UNRESOLVED,
    Reason.UNREACHABLE,
    Reason.UPSTREAM_CERTIFICATE,
    Reason.UPSTREAM_PROTOCOL,
    Reason.SECRET_IN_DOWNLOAD,
    Reason.PROXY_REFUSED,
    Reason.PROXY_LOGIN,
    Reason.PROXY_UNREACHABLE,
}


def decide(policy: Policy, host: str | Address, port: int, is_own: IsOwn) -> Reason:
    """Judges the destination that a program asked for. `host` must already be normalised."""
    if isinstance(host, str):
        if _covers(policy.denied, host, port):
            return Reason.DENIED
    elif objection := object_to_address(policy, host, host, port, is_own):
        return objection
    if _covers(policy.allowed, host, port):
        return Reason.LISTED
    if _covers(policy.grants, host, port):
        return Reason.GRANTED
    if _covers(policy.git_hosts, host, port):
        return Reason.GIT_HOST
    if _covers(policy.model_hosts, host, port):
        return Reason.MODEL_HOST
    if not policy.deny_by_default:
        return Reason.OPEN_BY_DEFAULT
    return Reason.NOT_LISTED if policy.install_until is None else Reason.INSTALL_WINDOW


def decide_on_any_port(policy: Policy, name: str) -> Reason:
    """Judges a name that comes with no port. It is allowed if a connection to some port is."""
    rules = (*policy.allowed, *policy.grants, *policy.git_hosts, *policy.model_hosts)
    ports = {rule.port for rule in rules if rule.port and _matches(rule, name)}
    # No entry names port 0, so it stands for every other port.
    reasons = [decide(policy, name, port, lambda _: False) for port in (*sorted(ports), 0)]
    return next((each for each in reasons if each.allowed), reasons[0])


def object_to_address(
    policy: Policy, host: str | Address, address: Address, port: int, is_own: IsOwn
) -> Reason | None:
    """Returns why `address` must not be dialled, or None. `host` is it, or resolves to it."""
    reached = forms(address)
    if any(_is_closed(policy, form, port, is_own) for form in reached):
        return Reason.CLOSED
    if any(_covers(policy.denied, form, port) for form in reached):
        return Reason.DENIED_ADDRESS
    if isinstance(host, str) and _covers(policy.internal, host, port):
        return None
    internal = [form for form in reached if not in_public_range(form) or is_own(form)]
    if all(_covers(policy.internal, form, port) for form in internal):
        return None
    return Reason.INTERNAL_ADDRESS


def _is_closed(policy: Policy, address: Address, port: int, is_own: IsOwn) -> bool:
    return (
        # The kernel would dial loopback instead, which would bypass every rule about loopback.
        address.is_unspecified
        or any(address in network for network in policy.closed_networks)
        or (port in policy.closed_local_ports and (address.is_loopback or is_own(address)))
        or (
            port in policy.closed_internal_ports
            and (not in_public_range(address) or is_own(address))
        )
    )


def _covers(rules: Iterable[Rule], host: str | Address, port: int) -> bool:
    return any(rule.port in (None, port) and _matches(rule, host) for rule in rules)


def _matches(rule: Rule, host: str | Address) -> bool:
    if not isinstance(host, str):
        return rule.network is not None and host in rule.network
    return host.endswith(f".{rule.domain}") if rule.wildcard else host == rule.domain
