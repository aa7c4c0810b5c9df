"""Signing in to the console, and through an identity provider."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from onggi_schema.api.base import Shape

Credential = Annotated[str, Field(max_length=1024, pattern=r"^\s*[!-~]*\s*$")]


class ConsoleLink(Shape):
    url: str = Field(repr=False)


class NewConsoleSession(Shape):
    code: Credential | None = None
    key: Credential | None = None

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if (self.code is None) == (self.key is None):
            raise ValueError("give either a link's `code` or an API `key`")
        return self


class ConsoleSession(Shape):
    proof: str = Field(repr=False)
    user: str


class SignInMethods(Shape):
    oidc: bool


class TerminalSignIn(Shape):
    code: Credential
    verifier: Credential


class IssuedKey(Shape):
    key: str = Field(repr=False)
