"""Signing in to the console and out of it. A link's code is in its fragment, which no log sees."""

from fastapi import APIRouter, Request, Response

from onggi_controller.errors import ForbiddenError
from onggi_controller.store import accounts, sign_ins
from onggi_controller.store.tables import ApiKey
from onggi_controller.web.auth import console_sessions
from onggi_controller.web.auth.access import TAKES_API_KEY, Caller, TheContext, TheController
from onggi_schema.api.base import Empty
from onggi_schema.api.sign_in import ConsoleLink, ConsoleSession, NewConsoleSession, SignInMethods

router = APIRouter(tags=["Sign-in"])


@router.post("/v1/console-links", dependencies=[TAKES_API_KEY])
async def make_console_link(request: Request, caller: Caller, context: TheContext) -> ConsoleLink:
    """A link that signs one browser in, within two minutes."""
    if caller.kind == "console":
        raise ForbiddenError("a console session cannot make links; run `onggi console`")
    code = await context.store.write(sign_ins.new_code, caller.user_id, caller.id)
    _, port = request.scope["server"]
    # The private socket has no port, and no browser can reach it.
    reached_at = console_sessions.own_origin(request) if port else request.app.state.own_url
    return ConsoleLink(url=f"{context.settings.public_url or reached_at}/console/#link={code}")


@router.get("/console/sign-in-methods")
async def list_sign_in_methods(context: TheContext) -> SignInMethods:
    return SignInMethods(oidc=bool(context.settings.oidc_issuer))


@router.post("/console/session")
async def sign_in(
    wanted: NewConsoleSession, request: Request, response: Response, controller: TheController
) -> ConsoleSession:
    """Sets the cookie, and returns the proof that must accompany it."""
    console_sessions.check_origin(request)
    store = controller.context.store
    # A refusal is another response, so it leaves the browser's cookie as it was.
    session_key, proof = console_sessions.issue(request, response, sign_ins.SESSION_SECONDS)
    given = (wanted.code or wanted.key or "").strip()

    # Both read before they write, so that a wrong guess never takes the store's write lock.
    async def by_code() -> ApiKey | None:
        if not await store.read(sign_ins.live_code, given):
            return None
        return await store.write(sign_ins.session_by_code, given, session_key)

    async def by_key() -> ApiKey | None:
        if not (key := await store.read(accounts.live_key, given)):
            return None
        return await store.write(sign_ins.session_by_key, key.id, session_key, "key")

    if wanted.code is None:
        way, wrong = by_key, "the API key is unknown, expired or revoked"
    else:
        way, wrong = by_code, "the link was used already or has expired; run `onggi console` again"
    session = await controller.log_in(request, given, way, wrong)
    return ConsoleSession(proof=proof, user=session.user.name)


@router.delete("/console/session")
async def sign_out(
    request: Request, response: Response, caller: Caller, controller: TheController
) -> Empty:
    if caller.kind != "console":
        raise ForbiddenError("only a console session can sign out; revoke a key instead")
    await controller.context.store.write(sign_ins.sign_out, caller)
    await controller.end_lapsed()
    console_sessions.withdraw(request, response)
    return Empty()
