"""A sign-in that is under way. It lives in a signed cookie, so any replica can finish it.

The nonce and the PKCE verifier derive from the state and the server's secret. They are not in the
cookie, which other ports of the same host can read.
"""

import hmac
import secrets
import time
from dataclasses import dataclass, field
from typing import Self

import jwt

from onggi_controller.crypto.server_secret import derive
from onggi_controller.errors import RefusedError

FLOW_SECONDS = 600


class ProviderError(Exception):
    """The text is for the operator."""


@dataclass(frozen=True)
class Flow:
    secret: bytes = field(repr=False)
    challenge: str  # a terminal's PKCE challenge; empty for the console
    port: int | None  # where that terminal listens, unless the code is to be pasted
    state: str = field(default_factory=lambda: secrets.token_urlsafe(32))

    @property
    def nonce(self) -> str:
        return derive(self.secret, f"oidc nonce {self.state}").hex()

    @property
    def verifier(self) -> str:
        return derive(self.secret, f"oidc verifier {self.state}").hex()

    def sealed(self) -> str:
        expires = int(time.time()) + FLOW_SECONDS
        claims = {"flow": [self.challenge, self.port, self.state], "exp": expires}
        return jwt.encode(claims, derive(self.secret, "oidc flow"))

    @classmethod
    def opened(cls, secret: bytes, cookie: str, state: str) -> Self:
        try:
            claims = jwt.decode(cookie, derive(secret, "oidc flow"), algorithms=["HS256"])
        except jwt.InvalidTokenError:
            claims = None
        if not claims or not hmac.compare_digest(claims["flow"][2].encode(), state.encode()):
            raise RefusedError("this browser began no such sign-in in the last ten minutes")
        return cls(secret, *claims["flow"])
