"""Builds the FastAPI app from the routers and the middleware."""

import uuid
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

from onggi_controller.metrics import RequestMetrics
from onggi_controller.web.auth.access import TAKES_API_KEY, TAKES_TOKEN, Controller
from onggi_controller.web.console import pages
from onggi_controller.web.console.routes import router as console_router
from onggi_controller.web.gateway import (
    egress_questions,
    git_identities,
    sessions,
    terminals,
    tunnel,
)
from onggi_controller.web.gateway.secrets import router as gateway_secrets_router
from onggi_controller.web.middleware.body_limit import BodyLimit
from onggi_controller.web.middleware.cut_replies import CutReplies
from onggi_controller.web.middleware.errors import answer_errors
from onggi_controller.web.middleware.protocol_header import ProtocolHeader
from onggi_controller.web.middleware.security_headers import BrowserHeaders
from onggi_controller.web.middleware.workspace_hosts import WorkspaceHosts
from onggi_controller.web.oidc.routes import router as oidc_router
from onggi_controller.web.routes import (
    drafting,
    egress,
    health,
    host_keys,
    kimchi,
    kimchi_keys,
    organization,
    runs,
    secrets,
    snapshots,
    startup,
    trash,
    usage,
    workspaces,
)
from onggi_schema.api.base import Problem

_PROBLEMS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Problem}, "5XX": {"model": Problem}}


class _App(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        # These wrap the whole stack, because the reply to an uncaught error skips added middleware.
        return ProtocolHeader(BrowserHeaders(super().build_middleware_stack()))


def make_app(controller: Controller) -> FastAPI:
    app = _App(
        title="Onggi", version=version("onggi"), responses=_PROBLEMS, docs_url=None, redoc_url=None
    )
    app.state.controller = controller
    app.state.run_id = uuid.uuid4()
    for router in (
        kimchi.tokens,
        kimchi.organization,
        organization.router,
        workspaces.router,
        trash.router,
        egress.router,
        startup.router,
        host_keys.router,
        kimchi_keys.router,
        runs.router,
        snapshots.router,
        usage.router,
        secrets.router,
        drafting.router,
    ):
        app.include_router(router, dependencies=[TAKES_API_KEY])
    for router in (sessions.router, git_identities.router, gateway_secrets_router):
        app.include_router(router, dependencies=[TAKES_TOKEN])
    for router in (
        terminals.router,
        egress_questions.router,
        tunnel.router,
        health.router,
        console_router,
        oidc_router,
    ):
        app.include_router(router)
    app.include_router(pages.router)  # last, since it takes the rest of /console/
    answer_errors(app)
    app.add_middleware(CutReplies)
    app.add_middleware(BodyLimit)
    app.add_middleware(RequestMetrics)
    if domain := controller.context.settings.domain:
        app.add_middleware(WorkspaceHosts, domain=domain)
    return app
