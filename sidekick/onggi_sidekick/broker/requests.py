"""Checks each request's host and puts its secrets in, for either version of HTTP."""

from onggi_sidekick.broker.echoes import Echoes
from onggi_sidekick.broker.headers import Headers, swap
from onggi_sidekick.inspect.gate import RefusedError, asks_for, http_opening
from onggi_sidekick.net.route import Route
from onggi_sidekick.policy.decision import Reason


class Requests:
    """The requests of one connection."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._unmistakable: dict[bytes, bytes] = {}

    def check_host(self, method: bytes, target: bytes, hosts: list[bytes]) -> None:
        if method == b"CONNECT" or not asks_for(
            method, target, hosts, self._route.host, self._route.port
        ):
            raise RefusedError(Reason.HOST_MISMATCH, http_opening(method))

    def with_secrets(self, headers: Headers) -> tuple[Headers, Echoes]:
        """Returns the headers to send, and what to hide in the reply. May raise ValueError."""
        secrets = self._route.credentials().secrets_for(self._route.host, self._route.port)
        headers, swaps = swap(headers, secrets)
        echoes = Echoes(self._unmistakable)
        echoes.expect(secrets, swaps)
        return headers, echoes
