"""Serves what a client needs to draft a template: the default policy, and the images allowed."""

from typing import Any

from fastapi import APIRouter

from onggi_controller.runtimes import images
from onggi_controller.web.auth.access import Caller, TheContext
from onggi_schema.api.base import Line
from onggi_schema.templates.template import EgressPolicy

router = APIRouter(prefix="/v1", tags=["Onggi"])


@router.get("/default-policy")
async def default_policy(caller: Caller, context: TheContext) -> dict[str, Any]:
    """The `egressPolicy` of a workspace of yours whose template has none."""
    layers = (caller.user.organization.defaults, context.settings.defaults.to_spec())
    policies = (each["egressPolicy"] for each in layers if "egressPolicy" in each)
    return dict(next(policies, EgressPolicy.model_validate({}).to_spec()))


@router.get("/image-refusal")
async def image_refusal(image: Line, _caller: Caller, context: TheContext) -> dict[str, str]:
    """The `reason` why a template may not name this image, or an empty one. Nothing is fetched."""
    return {"reason": images.refusal({"image": image}, context.settings) or ""}
