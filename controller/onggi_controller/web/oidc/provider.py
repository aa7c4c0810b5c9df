"""The client of the identity provider. Authlib checks signature, issuer, audience and nonce."""

import contextlib
import os
import ssl
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from joserfc.errors import JoseError

from onggi_common.system.authorities import system_bundle
from onggi_common.system.proxies import goes_direct
from onggi_controller.company_proxy import upstream_proxy
from onggi_controller.settings import Settings, is_private_url
from onggi_controller.web.oidc.flows import Flow, ProviderError

_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri", "userinfo_endpoint")


class Provider:
    def __init__(self, settings: Settings) -> None:
        self._issuer = str(settings.oidc_issuer)
        self._callback = f"{settings.public_url}/console/oidc/callback"
        self._secret = settings.oidc_client_secret
        self._client: Any = OAuth().register(
            "provider",
            client_id=settings.oidc_client_id,
            client_secret=self._secret.get_secret_value().strip() if self._secret else None,
            server_metadata_url=f"{self._issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *settings.oidc_scopes.split()])),
                "code_challenge_method": "S256",
                "timeout": 10,
                "trust_env": False,
                **_route(settings, self._issuer),
            },
        )

    async def address(self, flow: Flow) -> str:
        """Where the browser goes to sign in."""
        with _as_provider_errors():
            await self._discover()
            made = await self._client.create_authorization_url(
                self._callback, state=flow.state, nonce=flow.nonce, code_verifier=flow.verifier
            )
            return str(made["url"])

    async def claims(self, flow: Flow, code: str) -> dict[str, Any]:
        """Returns the provider's claims about the user who signed in."""
        with _as_provider_errors():
            metadata = await self._discover()
            token = await self._client.fetch_access_token(
                self._callback, code=code, code_verifier=flow.verifier
            )
            if not (signed := await self._client.parse_id_token(token, flow.nonce)):
                raise ProviderError("it gave no ID token")
            more = {}
            if "userinfo_endpoint" in metadata:
                more = dict(await self._client.userinfo(token={**token, "userinfo": signed}))
            if "email" in signed and signed["email"] != more.get("email"):
                more.pop("email_verified", None)  # that claim was about another address
            elif "email" not in signed:
                signed.pop("email_verified", None)
            return {**more, **signed}

    async def _discover(self) -> dict[str, Any]:
        metadata: dict[str, Any] = await self._client.load_server_metadata()
        if (named := metadata.get("issuer")) != self._issuer:
            raise ProviderError(f"it calls itself {named!r}; ONGGI_OIDC_ISSUER must be just that")
        for name in _ENDPOINTS:
            if name in metadata and not is_private_url(metadata[name]):
                raise ProviderError(f"its {name} is not https")
        methods = metadata.get("token_endpoint_auth_methods_supported", ["client_secret_basic"])
        if self._secret and "client_secret_basic" not in methods:
            self._client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
        return metadata


def _route(settings: Settings, issuer: str) -> dict[str, Any]:
    tls = ssl.create_default_context()
    if not os.environ.get("SSL_CERT_FILE") and (bundle := system_bundle()):
        tls.load_verify_locations(cadata=bundle)
    if settings.company_ca:
        tls.load_verify_locations(settings.company_ca)
    url, proxy = urlsplit(issuer), upstream_proxy(settings)
    if not proxy or url.scheme == "http":
        return {"verify": tls}
    direct = goes_direct(proxy["noProxy"], url.hostname or "", url.port or 443)
    return {"verify": tls, "proxy": None if direct else proxy["url"]}


@contextlib.contextmanager
def _as_provider_errors() -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, JoseError, httpx2.HTTPError, RuntimeError, ValueError) as error:
        raise ProviderError(f"{type(error).__name__}: {error}") from None
