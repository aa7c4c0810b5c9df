"""The record of an allowed connection, which the relay and the broker both work from."""

from collections.abc import Callable
from dataclasses import dataclass

from onggi_sidekick.inspect.gate import RefusedError
from onggi_sidekick.net.explanations import reply_to
from onggi_sidekick.policy.decision import Reason
from onggi_sidekick.policy.hosts import Address
from onggi_sidekick.policy.secrets import Credentials


@dataclass(frozen=True)
class Route:
    """Where a connection goes, with access to the secrets and to the egress log."""

    host: str | Address
    port: int
    credentials: Callable[[], Credentials]  # Returns the credentials that are in force now.
    record: Callable[[str, int, Reason], None]

    def has_secret(self) -> bool:
        return bool(self.credentials().secrets_for(self.host, self.port))

    def refuse(self, refusal: RefusedError) -> bytes:
        """Logs the refusal, and returns the reply for the client."""
        self.record(str(self.host), self.port, refusal.reason)
        return reply_to(refusal.opening, self.host, self.port, refusal.reason) or b""
