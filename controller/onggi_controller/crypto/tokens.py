"""Workspace tokens: signed, short-lived stand-ins for an API key, good for one workspace."""

import time
from dataclasses import dataclass, field

import jwt

from onggi_controller.errors import UnauthenticatedError
from onggi_schema.api.control import Token

# The stock client uses one token for a whole agent run.
LIFETIME_SECONDS = 12 * 3600


@dataclass(frozen=True)
class Signer:
    secret: bytes = field(repr=False)

    def issue(self, workspace_id: str, key_id: str, *, read_only: bool) -> Token:
        expires = int(time.time()) + LIFETIME_SECONDS
        claims = {"aud": workspace_id, "sub": key_id, "exp": expires, "readOnly": read_only}
        token = jwt.encode(claims, self.secret)
        return Token.model_validate({"token": token, "expire_time": expires})

    def verify(self, token: str, workspace_id: str) -> tuple[str, bool]:
        """Returns the id of the API key behind the token, and whether the token is read-only."""
        try:
            claims = jwt.decode(token, self.secret, algorithms=["HS256"], audience=workspace_id)
        except jwt.InvalidTokenError:
            raise UnauthenticatedError(
                "the token is missing, expired or for another workspace"
            ) from None
        return str(claims["sub"]), bool(claims.get("readOnly"))
