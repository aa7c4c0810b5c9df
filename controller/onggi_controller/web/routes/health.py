"""Probes for a supervisor or load balancer. They take no key, and say nothing more."""

from fastapi import APIRouter
from sqlalchemy import select

from onggi_controller.web.auth.access import TheContext
from onggi_schema.api.base import Empty

router = APIRouter(tags=["Health"])


@router.get("/healthz")
async def alive() -> Empty:
    return Empty()


@router.get("/readyz")
async def ready(context: TheContext) -> Empty:
    await context.store.read(lambda db: db.scalar(select(1)))
    return Empty()
