"""A workspace's egress policy, parsed from the arguments of the `configure` call."""

from dataclasses import dataclass, field, replace
from ipaddress import ip_address, ip_network

from onggi_common.channel.framing import Message
from onggi_schema.egress_rules import Rule, parse_rule
from onggi_sidekick.policy.company_proxy import CompanyProxy, parse_company_proxy
from onggi_sidekick.policy.hosts import Network, normal_name, normal_network
from onggi_sidekick.policy.secrets import Credentials, parse_credentials


@dataclass(frozen=True)
class Advice:
    """What is needed to tell a stock client's user, in a refusal, which command to run."""

    workspace: str
    authority: str = field(repr=False)


@dataclass(frozen=True)
class Policy:
    deny_by_default: bool
    allowed: tuple[Rule, ...]
    denied: tuple[Rule, ...]
    grants: tuple[Rule, ...]
    git_hosts: tuple[Rule, ...]
    model_hosts: tuple[Rule, ...]
    internal: tuple[Rule, ...]
    credentials: Credentials
    closed_local_ports: frozenset[int]
    closed_internal_ports: frozenset[int]
    closed_networks: tuple[Network, ...]
    install_until: float | None  # The Unix time at which the install window closes, if it is open.
    company_proxy: CompanyProxy | None = None
    advice: Advice | None = None

    def at(self, now: float) -> "Policy":
        """Returns the policy in force at `now`. The install window closes without a new policy."""
        if self.install_until is not None and self.install_until <= now:
            return replace(self, install_until=None)
        return self


def parse_policy(settings: Message) -> Policy:
    """Raises ValueError if any part is malformed, so that a policy never applies in part."""
    match settings:
        case {
            "policy": {
                "denyByDefault": bool(deny_by_default),
                "allowed": list(allowed),
                "denied": list(denied),
            },
            "gitHosts": list(git_hosts),
            "internal": list(internal),
            "closed": {"localPorts": list(ports), "networks": list(networks)} as closed,
        } if all(
            isinstance(text, str) for text in (*allowed, *denied, *git_hosts, *internal, *networks)
        ):
            return Policy(
                deny_by_default=deny_by_default,
                allowed=tuple(map(_template_rule, allowed)),
                denied=tuple(map(_template_rule, denied)),
                grants=_grants(settings.get("grants", [])),
                git_hosts=tuple(map(_git_host, git_hosts)),
                model_hosts=_model_hosts(settings.get("modelHosts", [])),
                internal=tuple(map(_internal, internal)),
                credentials=parse_credentials(settings),
                install_until=_deadline(settings.get("installUntil")),
                company_proxy=parse_company_proxy(settings.get("upstream")),
                advice=_advice(settings),
                closed_local_ports=_ports(ports),
                closed_internal_ports=_ports(closed.get("internalPorts", [])),
                closed_networks=tuple(map(_network, networks)),
            )
    raise ValueError("the egress settings lack a field, or have one of the wrong type")


def _advice(settings: Message) -> Advice | None:
    match settings.get("adviseFor"), settings.get("authority"):
        case str(workspace), {"certificate": str(certificate), "key": str(key)}:
            return Advice(workspace, f"{certificate}\n{key}")
    return None


def _deadline(value: object) -> float | None:
    if value is None or (isinstance(value, int | float) and 0 <= value < 2**40):
        return value
    raise ValueError("installUntil is not a Unix time")


def _ports(ports: object) -> frozenset[int]:
    if isinstance(ports, list) and all(isinstance(port, int) for port in ports):
        return frozenset(ports)
    raise ValueError("a list of closed ports is not all numbers")


def _template_rule(text: str) -> Rule:
    rule = parse_rule(text)
    return replace(rule, network=normal_network(rule.network)) if rule.network else rule


def _model_hosts(hosts: object) -> tuple[Rule, ...]:
    if isinstance(hosts, list) and all(isinstance(text, str) for text in hosts):
        return tuple(map(_git_host, hosts))
    raise ValueError("modelHosts is not a list of HOST:PORT")


def _grants(entries: object) -> tuple[Rule, ...]:
    if isinstance(entries, list) and all(isinstance(entry, str) for entry in entries):
        return tuple(map(_template_rule, entries))
    raise ValueError("grants is not a list of entries")


def _git_host(text: str) -> Rule:
    host, _, port = text.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise ValueError(f"the git host {text!r} is not HOST:PORT")
    try:
        network = _network(str(ip_address(host.removeprefix("[").removesuffix("]"))))
    except ValueError:
        if name := normal_name(host):
            return Rule(domain=name, wildcard=False, network=None, port=int(port))
        raise ValueError(f"the git host {host!r} is not an ASCII host name or address") from None
    return Rule(domain=None, wildcard=False, network=network, port=int(port))


def _internal(text: str) -> Rule:
    if name := normal_name(text):
        return Rule(domain=name, wildcard=False, network=None, port=None)
    try:
        return Rule(domain=None, wildcard=False, network=_network(text), port=None)
    except ValueError:
        raise ValueError(
            f"{text!r} in ONGGI_EGRESS_INTERNAL is not a CIDR, an address or a host name"
        ) from None


def _network(text: str) -> Network:
    return normal_network(ip_network(text, strict=False))
