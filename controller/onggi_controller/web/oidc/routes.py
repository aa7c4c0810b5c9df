"""Sign-in through the provider, which ends in a one-time code for the console or for a terminal."""

import asyncio
import base64
import hashlib
import logging
from typing import TYPE_CHECKING, Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse

from onggi_controller.errors import ForbiddenError, NotFoundError, RefusedError
from onggi_controller.services.context import Context
from onggi_controller.settings import Settings
from onggi_controller.store import sign_ins
from onggi_controller.web.auth import console_sessions
from onggi_controller.web.auth.access import TheContext, TheController
from onggi_controller.web.oidc import admission, pages
from onggi_controller.web.oidc.flows import FLOW_SECONDS, Flow, ProviderError
from onggi_schema.api.sign_in import IssuedKey, TerminalSignIn

if TYPE_CHECKING:
    from onggi_controller.web.oidc.provider import Provider

_REASONS = {
    "not-allowed": "your account may not use this server; ask its operator",
    "denied": "the sign-in was cancelled or refused at the identity provider",
    "provider": "the identity provider failed; the server's log says why",
}

log = logging.getLogger(__name__)


async def _configured(context: TheContext) -> None:
    if not context.settings.oidc_issuer:
        raise NotFoundError("this server has no identity provider; ask its operator for an API key")


router = APIRouter(tags=["Sign-in"], dependencies=[Depends(_configured)])


@router.get("/console/oidc", include_in_schema=False)
async def begin(
    request: Request,
    controller: TheController,
    challenge: Annotated[str, Query(pattern=r"^([A-Za-z0-9_-]{43})?$")] = "",
    port: Annotated[int | None, Query(ge=1024, le=65535)] = None,
) -> Response:
    settings = controller.context.settings
    _check_address(request, settings)
    flow = Flow(controller.signer.secret, challenge, port)
    try:
        address = await (await _provider(request, settings)).address(flow)
    except ProviderError as error:
        return _with_cookie(request, _failed(flow, error), "")
    return _with_cookie(request, RedirectResponse(address, 303), flow.sealed())


@router.get("/console/oidc/callback", include_in_schema=False)
async def finish(
    request: Request, controller: TheController, state: str = "", code: str = ""
) -> Response:
    context = controller.context
    _check_address(request, context.settings)
    cookie = request.cookies.get(console_sessions.cookie_name(request, "oidc"), "")
    try:
        flow = Flow.opened(controller.signer.secret, cookie, state)
    except RefusedError as error:
        return pages.failure(f"{error}; start again", error.status)
    try:
        response = await _conclude(request, context, flow, code)
    except ProviderError as error:
        response = _failed(flow, error)
    return _with_cookie(request, response, "")


@router.post("/v1/sign-ins")
async def collect_key(
    wanted: TerminalSignIn, request: Request, controller: TheController
) -> IssuedKey:
    """Trades the code that a browser was given for an API key that expires."""
    store, code = controller.context.store, wanted.code.strip()
    digest = hashlib.sha256(wanted.verifier.encode()).digest()
    challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
    seconds = controller.context.settings.oidc_key_days * 86400

    async def trade() -> str | None:
        if not await store.read(sign_ins.live_code, code):
            return None
        return await store.write(sign_ins.key_by_code, code, challenge, seconds)

    wrong = "the code is used, expired or from another sign-in; run `onggi login` again"
    return IssuedKey(key=await controller.log_in(request, code, trade, wrong))


async def _conclude(request: Request, context: Context, flow: Flow, code: str) -> Response:
    settings, store = context.settings, context.store
    if not code:
        if (error := request.query_params.get("error", "")) == "access_denied":
            return _refusal(flow, "denied")
        raise ProviderError(f"it answered {error[:100]!r}")
    claims = await (await _provider(request, settings)).claims(flow, code)
    issuer, subject = str(settings.oidc_issuer), str(claims["sub"])
    if not admission.is_allowed(claims, settings):
        email = admission.verified_email(claims) or "no verified email"
        log.warning("refused the sign-in of subject %r (%s): no rule allows it", subject, email)
        await store.write(sign_ins.revoke_identity, issuer, subject)
        return _refusal(flow, "not-allowed")
    name, organization = admission.user_name(claims), settings.oidc_organization
    user_id = await store.write(sign_ins.admit, issuer, subject, name, organization)
    ours = await store.write(sign_ins.new_code, user_id, None, flow.challenge)
    if flow.challenge:
        return pages.confirmation(flow, ours)
    return RedirectResponse(f"/console/#link={ours}", 303)


def _check_address(request: Request, settings: Settings) -> None:
    """The provider returns the browser to the public address, and the cookie must be there."""
    if console_sessions.own_origin(request) != settings.public_url:
        raise ForbiddenError(f"single sign-on works only at {settings.public_url}; use that")


async def _provider(request: Request, settings: Settings) -> "Provider":
    def make() -> "Provider":
        from onggi_controller.web.oidc.provider import Provider

        return Provider(settings)

    if not hasattr(request.app.state, "provider"):
        request.app.state.provider = await asyncio.to_thread(make)  # the import is slow
    provider: Provider = request.app.state.provider
    return provider


def _failed(flow: Flow, error: ProviderError) -> Response:
    log.warning("a sign-in failed at the identity provider: %r", str(error)[:500])
    return _refusal(flow, "provider")


def _refusal(flow: Flow, word: str) -> Response:
    if flow.challenge:
        return pages.refusal(flow, _REASONS[word])
    return RedirectResponse(f"/console/#error={word}", 303)


def _with_cookie(request: Request, response: Response, flow: str) -> Response:
    name, secure = (
        console_sessions.cookie_name(request, "oidc"),
        console_sessions.is_secure(request),
    )
    # SameSite is Lax, because the browser comes back from the provider's site.
    seconds = FLOW_SECONDS if flow else 0
    response.set_cookie(name, flow, seconds, secure=secure, httponly=True, samesite="lax")
    return response
