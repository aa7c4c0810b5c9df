"""Serves the default egress policy, so that a client can start a template's own from it."""

from typing import Any

from fastapi import APIRouter

from onggi_controller.web.auth.access import Caller, TheContext
from onggi_schema.templates.template import EgressPolicy

router = APIRouter(prefix="/v1", tags=["Onggi"])


@router.get("/default-policy")
async def default_policy(caller: Caller, context: TheContext) -> dict[str, Any]:
    """The `egressPolicy` of a workspace of yours whose template has none."""
    layers = (caller.user.organization.defaults, context.settings.defaults.to_spec())
    policies = (each["egressPolicy"] for each in layers if "egressPolicy" in each)
    return dict(next(policies, EgressPolicy.model_validate({}).to_spec()))
